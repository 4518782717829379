package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestDaemonIsOneForRacingClientsAndHasNoPort(t *testing.T) {
	w := newWorld(t, nil)
	outcomes := make([]outcome, 10)
	var clients sync.WaitGroup
	for i := range outcomes {
		clients.Go(func() { outcomes[i] = w.cli("status", "--json") })
	}
	clients.Wait()
	pid := w.status().PID
	for _, got := range outcomes {
		if got.code != 0 || decode[wire.Status](t, got.stdout).PID != pid {
			t.Errorf("the daemon is %d, and a client got %+v", pid, got)
		}
	}
	// A second daemon would be waiting for the store, with the log as its stderr.
	logging, _ := filepath.Glob("/proc/[0-9]*/fd/2")
	logging = slices.DeleteFunc(logging, func(path string) bool {
		target, _ := os.Readlink(path)
		return target != filepath.Join(w.data, "daemon.log")
	})
	if len(logging) != 1 {
		t.Errorf("the daemons are %q", logging)
	}

	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	unix, sockets := w.read(fmt.Sprintf("/proc/%d/net/unix", pid)), 0
	network := w.read(fmt.Sprintf("/proc/%d/net/tcp", pid)) + w.read(fmt.Sprintf("/proc/%d/net/tcp6", pid))
	for _, path := range descriptors {
		target, _ := os.Readlink(path)
		if inode, ok := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:["); ok {
			if strings.Contains(network, " "+inode+" ") {
				t.Errorf("the daemon has the TCP socket %s", inode)
			}
			sockets += strings.Count(unix, " "+inode)
		}
	}
	socket, err := os.Stat(filepath.Join(w.data, "daemon.sock"))
	check(t, err)
	if sockets == 0 || socket.Mode().Perm() != 0o600 {
		t.Errorf("it has %d unix sockets, and the mode is %s", sockets, socket.Mode())
	}
}

func TestDaemonExitsWhenIdleAndIsStartedAgain(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("nap:\n@sleep 2.5; echo rested")})
	w.setDaemonConfig("idle_timeout = '1s'\n")
	w.trust()
	a := w.agent()
	id := a.must("run_task", args{"task": "nap", "wait_secs": 0}).ID
	awaitProcessEnd(t, w.status().PID)
	if got := a.must("wait", args{"task_id": id}); *got.Stdout != "rested\n" {
		t.Errorf("a running task must keep the daemon: %s", got.text)
	}
}

func TestDaemonHandsOverToANewerBinary(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(heldRecipe)})
	build := func(name string, age time.Duration) *world {
		other := *w
		other.binary = filepath.Join(w.root, name)
		check(t, exec.Command("cp", w.binary, other.binary).Run())
		check(t, os.Chtimes(other.binary, time.Time{}, time.Now().Add(-age)))
		return &other
	}
	newer, newest := build("newer", -time.Hour), build("newest", -2*time.Hour)
	a, first := w.agent(), w.status().PID
	id := a.must("run_task", args{"task": "held", "wait_secs": 0}).ID
	w.awaitPrinted(id, "before")
	if newer.status().PID != first {
		t.Fatal("a busy daemon was replaced")
	}
	w.release()
	awaitProcessEnd(t, first)
	second := newer.status().PID
	if got := a.must("wait", args{"task_id": id}); *got.Stdout != "before\nafter\n" || w.status().PID != second {
		t.Errorf("an older client must use the newer daemon: %s", got.text)
	}
	if third := newest.status().PID; third == second || newer.status().PID != third {
		t.Error("an idle daemon must give way at once, and only to a newer binary")
	}
}

func TestDaemonKilledLosesNothingAndRepeatsNothing(t *testing.T) {
	sleep := newSleeper()
	w := newWorld(t, files{"justfile": recipes(
		"stuck n:\n@echo {{n}} >>starts; echo up; setsid "+string(sleep)+" & "+string(sleep), "quick n:\n@echo {{n}} >>starts")})
	w.setDaemonConfig("slots = 2\n")
	w.trust()
	running := []string{w.detach("stuck", "a"), w.detach("stuck", "b")}
	for _, id := range running {
		w.awaitPrinted(id, "up")
	}
	sleep.await(t, 4)
	queued := []string{w.detach("quick", "c"), w.detach("quick", "d"), w.detach("quick", "e")}

	// This call is open when the daemon dies, and its front end is the one to start the next.
	waiting := make(chan struct{})
	notify := sync.OnceFunc(func() { close(waiting) })
	a := w.agentWith(onProgress(func(string) { notify() }))
	pid := w.status().PID
	go func() {
		<-waiting
		_ = syscall.Kill(pid, syscall.SIGKILL) // If that fails, the wait below does.
	}()
	if got := a.callWithProgress("wait", args{"task_id": running[0]}); !got.isError || got.Status != events.Lost || *got.Stdout != "up\n" {
		t.Errorf("got %s", got.structured)
	}
	w.await(running[1], events.Lost)
	for _, id := range queued {
		w.await(id, events.Succeeded)
	}
	sleep.await(t, 0)
	if starts := strings.Fields(w.read("starts")); !slices.Equal(slices.Sorted(slices.Values(starts)), strings.Fields("a b c d e")) || len(w.history()) != 5 {
		t.Errorf("these started: %q", starts)
	}
}

func TestDaemonKeepsNothingOfWhoStartedIt(t *testing.T) {
	w := newWorld(t, files{
		"justfile":      recipes("show:\n@echo \"${GRANTED-unset} ${OTHER-unset} ${TZ-unset} $(umask)\"") + "closed:\n    touch ran\n",
		"runclerk.toml": "[defaults]\nenv = ['GRANTED']\n",
	})
	starter := w.in(w.root).with("GRANTED=first", "OTHER=first", "TZ=Asia/Tokyo", "TASK_MCP_MODE=all", "MISE_SAFE=1", "PATH=/nowhere", "TMPDIR=/nowhere", "HOME=/nowhere")
	if got := starter.finish(starter.program("/bin/sh", "-c", `umask 077; exec "$0" status`, w.binary)); got.code != 0 {
		t.Fatalf("got %+v", got)
	}
	w.trust()
	if got := w.must("run", "show") + w.with("GRANTED=second", "OTHER=second", "TZ=UTC").must("run", "show"); got != "unset unset unset 0022\nsecond unset UTC 0022\n" {
		t.Errorf("got %q", got)
	}
	w.fails("no task named", "run", "closed")
}

func TestDaemonKeepsLeasesUnderAFlood(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(
		fmt.Sprintf("quiet:\n@sleep %.0f; touch over", (wire.LeaseTime+2*time.Second).Seconds()),
		"flood:\n@until [ -e over ]; do head -c 4000000 /dev/zero; sleep 0.2; done")})
	a := w.agent()
	for _, id := range []string{w.detach("flood"), w.detach("flood"), w.detach("quiet")} {
		if got := a.must("wait", args{"task_id": id, "wait_secs": 120}); got.Status != events.Succeeded {
			t.Errorf("got %s", got.text)
		}
	}
}

func TestDaemonServesConcurrentAgentsWithoutARace(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say n:\n@echo {{n}}; echo {{n}} >>starts"), "mise.toml": "tasks.hum.run = 'echo hum'\n"})
	w.trust()
	const callers, rounds = 8, 4
	agents := []agent{w.agent(), w.agent()}
	var load sync.WaitGroup
	for caller := range callers {
		load.Go(func() {
			try := func(tool string, arguments args) reply {
				result, err := agents[caller%2].CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
				if err != nil || result.IsError {
					t.Errorf("%s %v: %v, %+v", tool, arguments, err, result)
					return reply{}
				}
				return newReply(t, result)
			}
			for round := range rounds {
				word := fmt.Sprint("w", caller/2, "-", round) // Two callers, one on each server, race with each key.
				got := try("run_task", args{"task": "say", "args": []string{word}, "idempotency_key": word})
				contains(t, got.text, word+"\n")
				contains(t, try("logs", args{"task_id": got.ID, "grep": "w"}).text, "1:"+word)
				try("cancel", args{"task_id": try("run_task", args{"task": "say", "args": []string{"-"}, "wait_secs": 0}).ID})
				try([]string{"list", "logs", "info", "session_start"}[round], nil)
			}
			contains(t, try("run_task", args{"task": "hum"}).text, "hum\n")
		})
	}
	load.Wait()
	if n := strings.Count(w.read("starts"), "w"); n != callers/2*rounds {
		t.Errorf("%d keys started %d tasks", callers/2*rounds, n)
	}
}
