package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

func TestProgramsThatTasksCanWriteArePassedOver(t *testing.T) {
	w := newWorld(t, fixture.Files{"justfile": "j:\n", "bin/just": script, "bin/mise": script})
	w.link("../linked/just", filepath.Join(w.Root, "bin/just"))
	t.Chdir(w.Root)
	w.Env["PATH"] = strings.Join([]string{"bin", w.Root + "/bin", w.home + "/work/linked", fixture.Tools(t)}, ":")
	config := w.mustLoad()
	justCall, _ := config.Command([]string{"just"})
	miseCall, _ := mise.Call(config, false)
	for _, call := range []runner.Call{justCall, miseCall} {
		if len(call.Argv) != 1 || strings.HasPrefix(call.Argv[0], w.home) {
			t.Errorf("got %q", call.Argv)
		}
	}
}

func TestOldPrograms(t *testing.T) {
	w := newWorld(t, fixture.Files{"justfile": "", "mise.toml": ""})
	w.Env["PATH"] = w.home + "/old:" + w.Env["PATH"]
	w.mustLoad()
	w.write(fixture.Files{"../../old/just": script + "echo just 1.21.0", "../../old/mise": script + "echo 2026.4.3 linux-x64"})
	if w.watch.Unchanged() {
		t.Error("new programs went unnoticed")
	}
	config := w.load()
	for _, r := range config.Catalog.Runners {
		if r.Problem == nil || r.Problem.Code != wire.RunnerTooOld || !strings.Contains(r.Problem.Message, r.Version) {
			t.Errorf("%s: %+v", r.Name, r.Problem)
		}
	}
	if _, err := mise.Call(config, true, "ls"); !wire.Is(err, wire.RunnerTooOld) {
		t.Errorf("a mise without safe mode would have run: %v", err)
	}
}

func TestJustInstalledByMise(t *testing.T) {
	const store = "../../.local/share/mise/"
	program, err := os.ReadFile(filepath.Join(fixture.Tools(t), "just"))
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, fixture.Files{
		"justfile":                       "outer:\n  @just inner\ninner:\n  @echo ok\n",
		"../../.config/mise/config.toml": "[tools]\n'conda:just' = '1'\n",
		store + "installs/conda-just/.mise.backend.toml": "short = 'conda:just'\nfull = 'conda:just'\n",
		store + "installs/conda-just/1.48.1/bin/just":    string(program),
	})
	installed := filepath.Join(w.Root, store, "installs/conda-just/1.48.1/bin/just")
	if err := os.Chmod(installed, 0o755); err != nil {
		t.Fatal(err)
	}
	mise := filepath.Join(fixture.Tools(t), "mise")
	w.link("../../.local/bin/mise", mise)
	w.link(store+"shims/just", mise)
	w.link(store+"installs/conda-just/1.48.1/.mise-bins/just", "../bin/just")
	w.Env["PATH"] = filepath.Join(w.Root, store, "shims") + ":/usr/bin:/bin"
	config := w.mustLoad()
	if call, _ := config.Command([]string{"just"}); call.Argv[0] != installed {
		t.Errorf("got %s", call.Argv[0])
	}
	w.wantOutput(config, "ok\n", "outer")
}

func TestAFailingHostIsAnError(t *testing.T) {
	w := newWorld(t, fixture.Files{"justfile": ""})
	broken := wire.Errorf(wire.NoSandbox, "no sandbox")
	w.Exec = func(context.Context, runner.Call) ([]byte, error) { return nil, broken }
	if _, err := builtin.Runners().Load(t.Context(), w.Host, runner.Options{}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
