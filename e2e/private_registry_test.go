package e2e

import (
	"maps"
	"net/http"
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestAPrivateScopeNeverGoesToThePublicRegistry(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock} {
		t.Run(string(level), func(t *testing.T) {
			public := hostServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				t.Errorf("the public registry was asked for %s", r.URL)
				http.NotFound(w, r)
			}))
			const about = `{"name":"dep","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"version":"1.0.0"}}}`
			private := packageRegistry(t, files{"/@corp/dep": about, "/dep": about})
			project := scriptedProject("[tasks.step]\nnetwork = ['registries']\n[tasks.other]\nnetwork = ['" + public + "', '" + private + "']\n")
			maps.Copy(project, files{"../home/.npmrc": "registry=http://" + public + "/\n@corp:registry=http://" + private + "/\n"})
			w := newWorld(t, project).withProgram("npm")
			w.configureDaemon("sandbox = '" + string(level) + "'\n")
			s := w.scripter()

			// The recipe's sh is what drops a variable with an @ in its name.
			s.prints(`npm view --no-update-notifier @corp/dep version`, "1.0.0")
			// A project's own registry outranks the user's, and hosts that are granted by name change nothing.
			w.write(files{"package.json": "{}", ".npmrc": "registry=http://" + private + "/\n"})
			s.other().prints(`npm view --no-update-notifier dep version`, "1.0.0")
		})
	}
}
