package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// leavePipe starts a background process in the world's session, and returns a function that waits for its end.
func (w *world) leavePipe() (awaitEnd func()) {
	w.t.Helper()
	path := w.must("exec", "-c", `rm -f $TMPDIR/pipe; mkfifo $TMPDIR/pipe; setsid sleep 600 >$TMPDIR/pipe & printf $TMPDIR/pipe`)
	pipe, err := os.Open(path)
	check(w.t, err)
	return func() {
		defer pipe.Close()
		_, _ = pipe.Read(make([]byte, 1)) // It ends with the last writer.
	}
}

func TestASessionsBackgroundStaysGuardedAndTasksJoinIt(t *testing.T) {
	project := files{
		"justfile":      recipes("peek:\ncat /tmp/note", "wide:\ncat /tmp/note", "serve:\nsleep 600 &"),
		"runclerk.toml": "[exec]\n[tasks.wide]\nnetwork = ['example.test']\n",
		".git/HEAD":     "ref: refs/heads/main\n",
	}
	asEachUser(t, project, func(t *testing.T, w *world) {
		w.trust()
		one := w.with("RUNCLERK_SESSION=one")
		one.must("exec", "-c", `echo shared >/tmp/note
			(until test -e /tmp/go; do sleep 0.01; done; echo x >>runclerk.toml; echo x >.git/config; mkdir .vscode; echo x; touch ordinary) &`)
		contains(t, one.must("run", "peek"), "shared")
		one.fails("No such file", "run", "wide")
		w.with("RUNCLERK_SESSION=two").fails("No such file", "exec", "-c", "cat /tmp/note")
		one.must("exec", "-c", `touch /tmp/go; until test -e ordinary; do sleep 0.01; done`)
		if w.read("runclerk.toml") != project["runclerk.toml"] || w.exists(".git/config") || w.exists(".vscode") {
			t.Error("a background process wrote a protected file")
		}
		temp := one.must("exec", "-c", `echo inside >$TMPDIR/file; printf $TMPDIR`)
		if got := w.history()[0].TempDir; got != temp || w.read(temp+"/file") != "inside\n" {
			t.Errorf("the record names %q, and the command had %q", got, temp)
		}
		one.must("run", "serve")
		one.must("exec", "-c", "echo >>justfile")
		contains(t, one.must("run", "peek"), "shared")
	})
}

func TestASessionsProcessesEndWithTheirGrantsAndTheirDaemon(t *testing.T) {
	w := execWorld(t, "network = ['example.test']\n", nil).with("RUNCLERK_SESSION=one")
	ended := w.leavePipe()
	w.write(files{"runclerk.toml": "[exec]\nnetwork = ['example.test', 'more.test']\n"})
	w.must("exec", "-c", "grep -x sleep /proc/*/comm")
	w.trust()
	w.must("exec", "-c", "grep -x sleep /proc/*/comm")
	w.write(files{"runclerk.toml": "[exec]\n"})
	w.trust()
	ended()

	ended = w.leavePipe()
	w.write(files{"runclerk.toml": ""})
	w.fails("closed", "exec", "-c", "true")
	ended()
	w.write(files{"runclerk.toml": "[exec]\n"})

	ended = w.leavePipe()
	w.must("untrust")
	ended()

	w.trust()
	ended = w.leavePipe()
	temp := w.must("exec", "-c", "printf $TMPDIR")
	check(t, syscall.Kill(w.status().PID, syscall.SIGKILL))
	ended()
	w.history()
	if w.exists(temp) {
		t.Error("the next daemon left the temp folder")
	}
}

func TestAnIdleSessionEndsBeforeItsDaemon(t *testing.T) {
	w := execWorld(t, "", nil).with("RUNCLERK_SESSION=one")
	w.must("stop")
	w.setDaemonConfig("idle_timeout = '1s'\nsession_timeout = '3s'\n")
	began := time.Now()
	w.leavePipe()()
	if lasted := time.Since(began); lasted < 3*time.Second {
		t.Errorf("its process ended after %s", lasted)
	}
}

func TestANewerDaemonWaitsForASessionsProcesses(t *testing.T) {
	w := execWorld(t, "", nil).with("RUNCLERK_SESSION=one")
	newer := *w
	newer.binary = filepath.Join(w.root, "newer")
	check(t, exec.Command("cp", w.binary, newer.binary).Run())
	check(t, os.Chtimes(newer.binary, time.Time{}, time.Now().Add(time.Hour)))
	w.must("exec", "-c", "(until test -e stop; do sleep 0.01; done) &")
	first := w.status().PID
	if newer.status().PID != first {
		t.Fatal("the daemon was replaced under a background process")
	}
	w.write(files{"stop": ""})
	awaitProcessEnd(t, first)
}
