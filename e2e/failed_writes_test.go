package e2e

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// failWrites makes a process's writes fail past so many bytes of any file, until mend is called.
// Unlike a full disk, nothing warns of that.
func failWrites(t *testing.T, pid int, bytes uint64) (mend func()) {
	t.Helper()
	var usual unix.Rlimit
	check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
	check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: usual.Max}, nil))
	return func() { check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil)) }
}

const tooLarge = "file too large"

func (w *world) awaitHealth() {
	w.t.Helper()
	eventually(w.t, "all is well", func() bool { return w.cli("status").code == 0 })
}

func TestAServerHealsAfterAFailedWriteToEachStream(t *testing.T) {
	w, metrics := newWorld(t, files{"justfile": recipes("pass:\n@true"), "runclerk.toml": "project = 'shop'\n"}), ownAddress(t)
	tm := w.team("--metrics-listen", metrics)
	c := crew{team: tm, alice: tm.member("alice", "admin")}
	gates := c.gate()
	c.worker("one", "--slots", "2", "--allow", "paths")
	c.alice.trust()
	agent := c.alice.agent()
	for stream, write := range map[string]func(){
		"LOG":    func() { c.alice.fails(tooLarge, "run", "pass") },
		"OUTPUT": func() { gates.write(files{"OUTPUT": ""}) },
		"PRIVATE": func() {
			agent.refused(wire.StoreFull, "run", args{"task_name": "pass", "content": args{"note": "new"}})
		},
		"BLOBS": func() {
			c.write(files{"new.txt": "to be uploaded"})
			c.alice.fails(tooLarge, "push")
		},
	} {
		id := c.alice.detach("gated", stream)
		eventually(t, "the task has begun", func() bool { return c.alice.must("logs", id) == "before\n" })
		mend, began := failWrites(t, tm.server.cmd.Process.Pid, 0), time.Now()
		write()
		eventually(t, "the failure shows", func() bool {
			return strings.Contains(c.alice.cli("status").stderr, "/"+stream+"/")
		})
		c.alice.fails(tooLarge, "run", "pass")
		if took := time.Since(began); took > 14*time.Second {
			t.Errorf("failing took %v, as if the write to %s had to time out", took, stream)
		}
		if status, body := fetchURL(tm.url + "/readyz"); status != http.StatusServiceUnavailable {
			t.Errorf("after a failed write to %s, /readyz says %s", stream, body)
		}
		_, scraped := fetchURL("http://" + metrics + "/metrics")
		contains(t, scraped, `runclerk_problems{part="disk"} 1`, "runclerk_accepting 0")

		gates.write(files{stream: ""})
		mend()
		c.alice.awaitHealth()
		if r := c.alice.reaches(id, events.Succeeded); *r.Stdout != "before\nafter\n" || gates.read(stream+".log") != "started\n" {
			t.Errorf("after a failed write to %s, the task printed %q and noted %q", stream, *r.Stdout, gates.read(stream+".log"))
		}
	}
	c.alice.must("run", "pass")
	if passes := c.alice.history("--task", "pass"); len(passes) != 1 {
		t.Errorf("a command that failed was run: %+v", passes)
	}
	contains(t, c.alice.must("audit", "verify"), "4 intact")
}

func TestTheDaemonHealsUnderARunningTask(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(
		"gated:\n@echo started >> ran; echo before; until [ -e go ]; do sleep 0.02; done; echo after", "pass:\n@true")})
	var printed strings.Builder
	following := w.command("run", "gated")
	following.Stdout = &printed
	check(t, following.Start())
	eventually(t, "the task has begun", func() bool { return w.cli("logs", "last").stdout == "before\n" })
	pid := w.status().PID
	mend := failWrites(t, pid, 0)
	w.write(files{"go": ""})
	eventually(t, "the failure shows", func() bool { return strings.Contains(w.cli("status").stderr, "/OUTPUT/") })
	w.fails(tooLarge, "run", "pass")
	contains(t, w.fails("FAIL", "doctor").stdout, tooLarge)
	mend()
	if err := following.Wait(); err != nil || printed.String() != "before\nafter\n" || w.read("ran") != "started\n" {
		t.Errorf("the task printed %q and noted %q: %v", &printed, w.read("ran"), err)
	}
	w.awaitHealth()

	// The streams' files are still smaller than this, and the read model's are not.
	mend = failWrites(t, pid, 12<<10)
	w.cli("audit", "rebuild")
	contains(t, w.fails(tooLarge, "status").stderr, "read model")
	mend()
	w.awaitHealth()
	w.must("run", "pass")
	if len(w.history()) != 2 || w.status().PID != pid {
		t.Errorf("the history is %+v, and the daemon's pid went from %d to %d", w.history(), pid, w.status().PID)
	}
	contains(t, w.must("audit", "verify"), "1 intact")
}

func TestTheDaemonOutlastsRunningOutOfDescriptors(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("gated:\n@echo before; until [ -e go ]; do sleep 0.02; done")})
	id := w.detach("gated")
	eventually(t, "the task has begun", func() bool { return w.must("logs", id) == "before\n" })
	pid := w.status().PID
	var usual unix.Rlimit
	check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual))
	check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}, nil))
	conn, err := datadir.Dir(w.data).Dial()
	check(t, err)
	defer conn.Close()
	check(t, conn.SetReadDeadline(time.Now().Add(time.Second)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a caller should wait, and got %v", err)
	}
	check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil))
	w.write(files{"go": ""})
	w.await(id, events.Succeeded)
}
