package e2e

import (
	"os"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

// These tests check that what defines a task is trusted, or that the task is closed with a message.

func TestAScriptThatAnIncludedFileSourcesNeedsTrust(t *testing.T) {
	w := trustedWorld(t, files{
		"mise.toml": "task_config.includes = ['tasks/a.toml']", "tasks/a.toml": "[t]\nenv._.source = 'env.sh'\nrun = 'echo $A'",
		"tasks/env.sh": "export A=reviewed",
	})
	a := w.agent()
	a.wantStdout("reviewed\n", "run_task", args{"task": "t"})
	w.write(files{"tasks/env.sh": "export A=edited"})
	contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "t"}).text, "tasks/env.sh")
}

func TestAPastedDotenvValueNeedsTrustOnlyIfItIsCode(t *testing.T) {
	w := trustedWorld(t, files{"justfile": "set dotenv-load\nport := env('PORT')\n" + recipes("serve:\n@echo {{port}}"), ".env": "PORT=1\n"})
	a := w.agent()
	w.write(files{".env": "PORT=2\n"})
	a.wantStdout("2\n", "run_task", args{"task": "serve"})
	w.write(files{".env": "PORT=\"1; touch ran\"\n"})
	contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "serve"}).text, ".env")
}

func TestDenyHoldsForEveryFormOfDependency(t *testing.T) {
	w := newWorld(t, files{
		"mise.toml": `
[tasks]
deploy = "touch ran"
fine = "echo fine"
variable = { usage = 'arg "[to]"', depends = ["TO={{usage.to}} deploy"] }
selector = { depends = ["tag:release"] }
`,
		"runclerk.toml": "deny = ['deploy']",
	})
	contains(t, w.must("trust", "--yes"), "closed (selector)", "source code")
	contains(t, w.cli("list", "--json").stdout, `"problems"`, "closed (selector)")
	a := w.agent()
	a.wantStdout("fine\n", "run_task", args{"task": "fine"})
	a.refused(wire.UnknownTask, "run_task", args{"task": "variable"})
	contains(t, a.refused(wire.InvalidConfig, "run_task", args{"task": "selector"}).text, `"tag:release"`)
}

func TestAModulesNameRunsItsDefaultRecipe(t *testing.T) {
	w := trustedWorld(t, files{"justfile": "mod web\n", "web.just": recipes("serve port='80':\n@echo {{port}}", "build:\n@echo built")})
	a := w.agent()
	a.wantStdout("80\n", "run_task", args{"task": "web"})
	contains(t, a.refused(wire.UnknownTask, "run_task", args{"task": "web", "args": []string{"build"}}).text, "web::serve")
}

func TestAHugeJustfileNamesTheLimit(t *testing.T) {
	w := newWorld(t, files{"justfile": ""})
	check(t, os.Truncate(w.path("justfile"), 20_000_000))
	contains(t, w.agent().refused(wire.InvalidConfig, "list", args{}).text, "16 MiB")
}
