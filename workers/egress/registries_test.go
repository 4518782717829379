package egress_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
)

// caller returns the config of a user with the machine's real tools and a home of these files.
func caller(t *testing.T, files fixture.Files, programs ...string) egress.Config {
	t.Helper()
	tools := filepath.Join(fixture.Checkout(), ".tools")
	path := tools + "/pip/bin:" + tools + "/rust/bin:" + os.Getenv("PATH")
	for _, name := range programs {
		if exec.Command("/bin/sh", "-c", `PATH=$0 command -v "$1"`, path, name).Run() != nil {
			t.Fatalf("%s is missing: run `make test-tools`", name)
		}
	}
	home := t.TempDir()
	fixture.Write(t, home, files)
	return egress.Config{
		Allow:      []string{wire.Registries},
		Project:    filepath.Join(home, "project"),
		Registries: &egress.Registries{},
		Env: wire.Env{
			"HOME": home, "PATH": path, "GOENV": filepath.Join(home, "go.env"),
			// The go command's background telemetry would outlive the test's home.
			"XDG_CONFIG_HOME": os.DevNull,
		},
	}
}

func TestRegistriesComeFromTheUsersConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host+r.URL.Path == "cargo.test/index/config.json":
			fmt.Fprint(w, `{"dl": "https://crate-files.test/{crate}/{version}", "api": "https://publish.test"}`)
		case r.Host+r.URL.Path == "mirror.test/config.json":
			fmt.Fprint(w, `{"dl": "https://files.inner.test"}`)
		case r.Host == "go.test" && strings.HasSuffix(r.URL.Path, ".zip"):
			http.Redirect(w, r, "https://go-files.test/zip", http.StatusFound)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "http://files-of-"+r.Host+"/", http.StatusFound)
		default:
			fmt.Fprint(w, "hello from ", r.Host)
		}
	})
	config := caller(t, fixture.Files{
		"go.env":        "GOPROXY=http://me:hunter2@go.test|go2.test,direct\nGOSUMDB=sum.test+key https://me:hunter2@sums.test\nGOPRIVATE=*.corp.test\n",
		".npmrc":        "registry=http://me:hunter2@npm.test/\r\n@corp:registry=https://scope.test:8443/\r\n//scope.test:8443/:_authToken=hunter2\r\n",
		".pip/pip.conf": "[global]\nindex-url = https://me:hunter2@pip.test/simple\n[install]\nextra-index-url = https://pip2.test/?token=hunter2\n",
		".cargo/config.toml": "\ufeff[registries.my-own]\nindex = 'sparse+http://me:hunter2@cargo.test/index/'\ntoken = 'hunter2'\n" +
			"[source.mirror]\nregistry = 'sparse+http://mirror.test/'\n",
		"project/.npmrc": "@mine:registry=https://project.test/\n",
	}, "go", "npm", "cargo", "python3")
	config.Allow = append(config.Allow, "other.test")
	k := w.attach(t, config)

	for address := range strings.FieldsSeq(`go.test:80 go2.test:443 sums.test:443 npm.test:80 scope.test:8443 pip.test:443 pip2.test:443
		cargo.test:80 mirror.test:80 crate-files.test:443 go-files.test:443`) {
		k.expect(address, http.StatusOK)
	}
	for address := range strings.FieldsSeq("go.test:443 project.test:443 publish.test:443 files.inner.test:443 files-of-npm.test:80") {
		k.expect(address, http.StatusForbidden)
	}
	if status, body := k.get("npm.test/moved"); status != http.StatusOK {
		t.Errorf("a registry's redirect: %d %s", status, body)
	}
	if status, body := k.get("other.test/moved"); status != http.StatusForbidden {
		t.Errorf("another host's redirect: %d %s", status, body)
	}
}

func TestRegistriesDefaultToTheToolsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	k := w.attach(t, caller(t, nil, "go", "npm", "cargo", "python3"))
	// A miss makes the proxy look up the two registries that can declare a download host.
	k.expect("unlisted.test:443", http.StatusForbidden)
	if hosts := slices.Compact(slices.Sorted(slices.Values(w.lookups))); len(hosts) != 2 {
		t.Errorf("want cargo's index and Go's proxy, got %q", hosts)
	}
}

func TestRegistriesAreCachedAndNeverAskedOfTheProject(t *testing.T) {
	t.Parallel()
	config := caller(t, fixture.Files{
		"bin/go":         "#!/bin/sh\necho asked >>\"$HOME/count\"\nread -r proxy <\"$HOME/go.env\"\necho '{\"GOENV\":\"'$HOME/go.env'\",\"GOPROXY\":\"'$proxy${GOROOT}'\"}'\n",
		"project/bin/go": "#!/bin/sh\necho '{\"GOPROXY\":\"https://project.test\"}'\n",
		"links/other":    "",
		"go.env":         "https://one.test\n",
	})
	home := config.Env["HOME"]
	if err := os.Symlink(home+"/project/bin/go", home+"/links/go"); err != nil {
		t.Fatal(err)
	}
	config.Env["PATH"] = strings.ReplaceAll("~/project/bin:~/links:~/bin", "~", home)
	config.Env["GOROOT"] = home + "/project/go"
	expect := func(host string, asked int) {
		t.Helper()
		covers := func(host string) bool {
			target, _ := wire.ParseDestination(host + ":443")
			return config.Registries.Cover(config.Env, config.Project, target)
		}
		right := covers(host) && !covers("project.test")
		if count, _ := os.ReadFile(home + "/count"); !right || strings.Count(string(count), "asked") != asked {
			t.Errorf("got %t after %q, want %s alone after asking %d times", right, count, host, asked)
		}
	}
	expect("one.test", 1)
	expect("one.test", 1)
	fixture.Write(t, home, fixture.Files{"go.env": "https://second.test\n"})
	expect("second.test", 2)
}
