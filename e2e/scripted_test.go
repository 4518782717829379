package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// scriptedProject has tasks that run whatever step.sh holds, as a test task runs an agent's code.
func scriptedProject(policy string) files {
	return files{"justfile": recipes("step:\n@sh -e step.sh", "other:\n@sh -e step.sh"), "runclerk.toml": policy}
}

// A scripter is an agent that runs scripts in a scriptedProject, with testdata/probe on its PATH.
type scripter struct {
	*world
	client agent
	task   string
}

var buildProbe = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-o", filepath.Join(binDir, "probe"), "./testdata/probe")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// scripter trusts the project first.
func (w *world) scripter() scripter {
	w.t.Helper()
	check(w.t, buildProbe())
	w.trust()
	return scripter{w, w.agent(), "step"}
}

// other runs the project's second task.
func (s scripter) other() scripter {
	s.task = "other"
	return s
}

// policy replaces runclerk.toml, and trusts it.
func (s scripter) policy(format string, values ...any) {
	s.t.Helper()
	s.write(files{"runclerk.toml": fmt.Sprintf(format, values...)})
	s.trust()
}

func (s scripter) try(script string) reply {
	s.t.Helper()
	s.write(files{"step.sh": script})
	return s.client.call("run_task", args{"task": s.task, "project": s.dir, "wait_secs": 300})
}

func (s scripter) works(script string) reply {
	s.t.Helper()
	r := s.try(script)
	if r.Status != events.Succeeded {
		s.t.Fatalf("%s should work:\n%s", script, r.text)
	}
	return r
}

func (s scripter) prints(script, want string) {
	s.t.Helper()
	if got := strings.TrimSpace(*s.works(script).Stdout); got != want {
		s.t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

// denied checks that each script fails as a task and then, as the control, works for the user.
func (s scripter) denied(scripts ...string) {
	s.t.Helper()
	for _, script := range scripts {
		if r := s.try(script); r.Status != events.Failed {
			s.t.Errorf("%s should fail:\n%s", script, r.text)
		}
		if got := s.finish(s.program("/bin/sh", "-ec", script)); got.code != 0 {
			s.t.Errorf("%s fails with no sandbox too: %s", script, got.stderr)
		}
	}
}

// configureDaemon writes config.toml. Call it before the first command.
func (w *world) configureDaemon(text string) {
	w.t.Helper()
	fixture.Write(w.t, w.data, files{"config.toml": text})
	check(w.t, os.Chmod(w.data, 0o700))
	if w.user != nil {
		check(w.t, os.Chown(w.data, int(w.user.Uid), int(w.user.Gid)))
	}
}

// hostServer serves on the host's loopback, and returns its address. A nil handler says OK.
func hostServer(t *testing.T, handler http.Handler) string {
	if handler == nil {
		handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// hostSocket listens on a unix socket beside the project, and returns its path.
func (w *world) hostSocket(name string) string {
	path := filepath.Join(w.root, name)
	listener, err := net.Listen("unix", path)
	check(w.t, errors.Join(err, os.Chmod(path, 0o777)))
	w.t.Cleanup(func() { listener.Close() })
	return path
}

func hostIn(r wire.Record, address string) events.Host {
	for _, host := range r.Hosts {
		if host.Address == address {
			return host
		}
	}
	return events.Host{}
}
