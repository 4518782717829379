package e2e

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// publishHello serves the versions of a tool on loopback, and lets installs reach it. It returns
// the tool's options for mise.toml.
func (w *world) publishHello() string {
	versions := []string{"1.1.0", "1.2.0", "1.2.5", "2.0.0"}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		switch version := strings.TrimSuffix(r.URL.Path[1:], ".tar.gz"); {
		case version == "versions":
			fmt.Fprintln(rw, strings.Join(versions, "\n"))
		case slices.Contains(versions, version):
			script := "#!/bin/sh\necho hello " + version + "\n"
			zipped := gzip.NewWriter(rw)
			defer zipped.Close()
			archive := tar.NewWriter(zipped)
			defer archive.Close()
			_ = archive.WriteHeader(&tar.Header{Name: "bin/hello", Mode: 0o755, Size: int64(len(script))}) // mise reports a bad archive.
			fmt.Fprint(archive, script)
		default:
			http.NotFound(rw, r)
		}
	}))
	w.t.Cleanup(server.Close)
	w.write(files{
		"runclerk.toml":                    fmt.Sprintf("[install]\nnetwork = [%q]\n", server.Listener.Addr()),
		"../home/.config/mise/config.toml": "[settings]\nuse_versions_host = false\n",
	})
	return fmt.Sprintf(`url = "%s/{{ version }}.tar.gz", version_list_url = "%[1]s/versions", bin_path = "bin"`, server.URL)
}

func TestMiseInstallsAToolThatATaskUses(t *testing.T) {
	asEachUser(t, nil, func(t *testing.T, w *world) {
		w.write(files{"mise.toml": fmt.Sprintf("[tools]\n'http:hello' = { version = '1.2', %s }\n[tasks.greet]\nrun = 'hello'\n", w.publishHello())})
		w.trust()
		a := w.agent()
		a.wantStdout("hello 1.2.5\n", "run_task", args{"task": "greet"})
		a.wantStdout("hello 1.2.5\n", "run_task", args{"task": "greet"})
		if got := w.history(); len(got) != 3 || !slices.ContainsFunc(got, func(r wire.Record) bool { return r.Tool == "http:hello@1.2" && r.Status == events.Succeeded }) {
			t.Errorf("a missing tool is one recorded install: %+v", got)
		}
		store := filepath.Join(w.home, ".local/share/mise/installs/http-hello")
		for given, want := range map[string][2]string{"": {"1.2", "1.2.5"}, "1.1": {"1.1", "1.1.0"}, "latest": {"latest", "2.0.0"}} {
			got := a.must("install_tool", args{"tool": "http:hello", "version": given})
			if got.Kind != events.KindInstall || got.Tool != "http:hello@"+want[0] || got.Version != want[1] || got.InstallPath != filepath.Join(store, want[1]) ||
				got.Output == nil || !w.exists(got.InstallPath+"/bin/hello") || !cmp.Equal(decode[wire.Record](t, got.text), got.Record) {
				t.Errorf("version %q: %s", given, got.text)
			}
		}
		if got := w.must("install", "http:hello@1.2.0"); got != filepath.Join(store, "1.2.0")+"\n" {
			t.Errorf("got %q", got)
		}
		if got := a.call("install_tool", args{"tool": "http:hello", "version": "7.0.0"}); !got.isError || got.Status != events.Failed || !strings.Contains(got.text, "404") {
			t.Errorf("a failure must carry mise's output: %s", got.text)
		}
		a.refused(wire.InvalidTool, "install_tool", args{"tool": "http:hello[postinstall=touch x]"})
		a.refused(wire.InvalidTool, "install_tool", args{"tool": "http:hello", "version": "path:/bin"})
		if got := a.must("install_tool", args{"tool": "npm:unconfigured"}); got.Status != events.AwaitingApproval || got.Tool != "npm:unconfigured@latest" {
			t.Errorf("got %s", got.text)
		}
	})
}

func TestMiseInstallsAMissingLatest(t *testing.T) {
	w := newWorld(t, nil)
	w.write(files{"mise.toml": fmt.Sprintf("[tools]\n'http:hello' = { version = 'latest', %s }\n[tasks.greet]\nrun = 'hello'\n", w.publishHello())})
	w.trust()
	if got := w.must("run", "greet") + w.must("run", "greet"); got != "hello 2.0.0\nhello 2.0.0\n" || len(w.history()) != 3 {
		t.Errorf("got %q after %+v", got, w.history())
	}
}

func TestMiseInstallsEndWithNoChildLeft(t *testing.T) {
	w, sleep := newWorld(t, nil), newSleeper()
	store := filepath.Join(w.root, "own store")
	w = w.with("MISE_DATA_DIR=" + store)
	options := w.publishHello()
	w.write(files{"mise.toml": fmt.Sprintf("[tools]\n'http:hello' = { version = '1.2', %s, postinstall = 'echo installing; setsid %s & %[2]s' }\n", options, sleep)})
	w.trust()
	a := w.agent()
	for _, end := range [][]string{{"cancel", "last"}, {"stop"}} {
		id := a.must("install_tool", args{"tool": "http:hello", "wait_secs": 0}).ID
		w.awaitPrinted(id, "installing")
		sleep.await(t, 2)
		w.must(end...)
		if sleep.count() > 0 || w.show(id).Status != events.Cancelled || w.exists(filepath.Join(store, "installs/http-hello/1.2.5")) {
			t.Errorf("%s left %d processes: %+v", end[0], sleep.count(), w.show(id))
		}
	}
}

func TestMiseBlamesTheInstallThatFailed(t *testing.T) {
	w := newWorld(t, nil)
	w.write(files{"mise.toml": fmt.Sprintf(`[tools]
'http:absent' = { version = '7.0.0', %s }
'http:hello' = { version = '1.2', %[1]s }
'http:later' = { version = '1.2', %[1]s }
[tasks.greet]
run = 'touch ran'
`, w.publishHello())})
	w.trust()
	said := w.fails("it needs http:absent@7.0.0", "run", "greet").stderr
	failed := w.history("--status", "failed")
	if len(failed) != 1 || w.exists("ran") || strings.Contains(said, "installing http:hello") {
		t.Fatalf("the failed installs are %+v, after %s", failed, said)
	}
	contains(t, said, "installing http:absent@7.0.0 first", "404", "see the output of execution "+failed[0].ID)
	if got := w.agent().call("run_task", args{"task": "greet"}); !got.isError || !strings.Contains(got.text, "it needs http:absent") {
		t.Errorf("got %s", got.text)
	}

	// The way past a tool that the task can do without.
	w.write(files{"mise.local.toml": "[settings]\ndisable_tools = ['http:absent', 'http:hello', 'http:later']\n"})
	w.trust()
	w.must("run", "greet")
}

func TestMiseResourcesAgreeWithMiseMCP(t *testing.T) {
	w := newWorld(t, nil)
	w.write(files{
		".env":              "FROM_FILE=f\n",
		"mise-tasks/script": "#!/bin/sh\n#MISE description='a file task'\n#USAGE arg '<name>'\n",
		"mise.toml": fmt.Sprintf(`
[tools]
"http:hello" = { version = "1.2", %s }
"http:absent" = { version = "1.1.0", %[1]s }
[env]
PLAIN = "<é>\nsecond line"
MADE = "{{ exec(command='echo made') }} in {{ config_root }}"
SECRET = { value = "hunter2", redact = true }
_.file = ".env"
[tasks.build]
description = "uses {{ env.MADE }}"
alias = "b"
run = ["echo one", "echo two"]
env = { X = "{{ env.PLAIN }}" }
depends = ["script x"]
sources = ["*.go"]
outputs = ["out"]
[tasks.hidden]
run = "true"
hide = true
`, w.publishHello()),
	})
	w.trust()
	ours := w.agent()
	ours.must("install_tool", args{"tool": "http:hello"})
	ours.must("install_tool", args{"tool": "http:hello@2.0.0"})
	server := w.with("MISE_TRUSTED_CONFIG_PATHS="+w.dir, "MISE_OFFLINE=1").program(filepath.Join(binDir, "mise"), "mcp")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1.0"}, nil).
		Connect(t.Context(), &mcp.CommandTransport{Command: server}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-03-26"})
	check(t, err)
	defer session.Close()
	theirs := agent{t, session}

	// Each function turns mise's answer into ours by the differences that docs/migrating.md lists.
	unchanged := func(v any) any { return v }
	for uri, documented := range map[string]func(any) any{
		"mise://tools": unchanged, "mise://tools?include_inactive=true": unchanged, "mise://config": unchanged,
		"mise://env": func(v any) any {
			v.(args)["SECRET"] = "[REDACTED]"
			return v
		},
		"mise://tasks": func(v any) any {
			tasks := slices.DeleteFunc(v.([]any), func(task any) bool { return task.(args)["hide"] == true })
			tasks[0].(args)["env"], tasks[1].(args)["env"] = []any{"X={{ env.PLAIN }}"}, []any{}
			return tasks
		},
	} {
		want, err := theirs.read(uri)
		check(t, err)
		got, err := ours.read(uri)
		check(t, err)
		if diff := cmp.Diff(documented(decode[any](t, want)), decode[any](t, got)); diff != "" {
			t.Errorf("%s (-mise +ours):\n%s", uri, diff)
		}
	}
	for _, hidden := range []bool{false, true} {
		want := decode[args](t, theirs.must("list_commands", args{"include_hidden": hidden}).text)
		for _, command := range want["commands"].([]any) {
			if command.(args)["effect"] == nil {
				delete(command.(args), "effect")
			}
		}
		if diff := cmp.Diff(want, decode[args](t, ours.must("list_commands", args{"include_hidden": hidden}).structured)); diff != "" {
			t.Errorf("list_commands (-mise +ours):\n%s", diff)
		}
	}
}

func TestMiseResourcesAreFreshAndNeedTrustOrSafeMode(t *testing.T) {
	w := newWorld(t, files{
		"mise.toml":     "[env]\nMADE = \"{{ exec(command='cat value') }}\"\nTOKEN = 'hunter2'\n_.file = '.env'\n[tasks.one]\nrun = 'touch ran'\n",
		"runclerk.toml": "[tasks.one]\nsecrets = ['TOKEN']\n", "value": "first", ".env": "FILED=first\n",
	})
	a, safe := w.agent(), []agent{w.agent("--safe"), w.with("MISE_SAFE=1").agent()}
	for _, uri := range []string{"mise://tools", "mise://tasks", "mise://env", "mise://config"} {
		if _, err := a.read(uri); err == nil || !strings.Contains(err.Error(), "runclerk trust "+w.dir) {
			t.Errorf("%s: %v", uri, err)
		}
		_, err := safe[0].read(uri)
		check(t, err)
	}
	w.trust()
	for _, value := range []string{"first", "second"} {
		w.write(files{"value": value, ".env": "FILED=" + value + "\n"})
		text, err := a.read("mise://env")
		check(t, err)
		if diff := cmp.Diff(wire.Env{"MADE": value, "FILED": value, "TOKEN": "[REDACTED]"}, decode[wire.Env](t, text)); diff != "" {
			t.Error(diff)
		}
	}
	w.write(files{"mise-tasks/two": "#!/bin/sh\n"})
	w.trust()
	for _, reader := range append(safe, a) {
		tasks, err := reader.read("mise://tasks")
		check(t, err)
		contains(t, tasks, `"name":"one"`, `"name":"two"`)
	}
	for _, a := range safe {
		if env, err := a.read("mise://env"); err != nil || env != "{}" {
			t.Errorf("got %s, %v", env, err)
		}
		a.refused(wire.SafeMode, "run_task", args{"task": "two"})
		a.refused(wire.SafeMode, "install_tool", args{"tool": "node"})
		a.refused(wire.SafeMode, "init", args{"project_type": "go"})
	}
}
