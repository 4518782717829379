package e2e

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A cable carries connections to a server. Once cut it drops their bytes, and closes nothing.
type cable struct {
	url string
	cut atomic.Bool
}

type cableEnd struct {
	*cable
	net.Conn
}

func (e cableEnd) Write(p []byte) (int, error) {
	if e.cut.Load() {
		return len(p), nil
	}
	return e.Conn.Write(p)
}

func (tm *team) cable() *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(tm.t, err)
	tm.t.Cleanup(func() { listener.Close() })
	c := &cable{url: "http://" + listener.Addr().String()}
	carry := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(cableEnd{c, to}, from) // Either end may go.
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", strings.TrimPrefix(tm.url, "http://")); err == nil {
				go carry(near, far)
				go carry(far, near)
			}
		}
	}()
	return c
}

// The faults share one wait for the lease to end.
func TestTeamLosesTheWorkOfAKilledPausedOrCutOffWorker(t *testing.T) {
	sleep := newSleeper()
	c := newCrew(t, files{"justfile": recipes("sleep:\n@"+string(sleep), "ok:\n@echo ok")})
	gates, link := c.gate(), c.cable()
	flags := []string{"--slots", "1", "--allow", "paths"}
	killed := c.worker("killed", flags...)
	c.bob.trust()
	start := func(args ...string) string {
		id := c.alice.detach(args...)
		c.alice.reaches(id, events.Running)
		return id
	}
	ids := []string{start("gated", "killed")}
	paused := c.worker("paused", flags...)
	ids = append(ids, start("gated", "paused"))
	frozen := c.worker("frozen", flags...)
	ids = append(ids, start("sleep"))
	far := c.member("far", "worker")
	far.world = far.with("RUNCLERK_SERVER=" + link.url)
	cutOff := far.startWorker(flags...)
	ids = append(ids, start("sleep"))
	sleep.await(t, 2)
	eventually(t, "both have begun", func() bool { return gates.exists("killed.log") && gates.exists("paused.log") })

	killed.stop(syscall.SIGKILL)
	died := time.Now()
	paused.signal(syscall.SIGSTOP)
	frozen.signal(syscall.SIGSTOP) // Its task must not outlive the lease.
	link.cut.Store(true)
	gates.write(files{"paused": ""}) // Its task succeeds, with nobody to say so.
	alice, lost := c.alice.direct(), map[string]time.Time{}
	for _, id := range ids {
		eventually(t, id+" ends", func() bool {
			view, err := alice.Look(t.Context(), wire.Look{ID: id, WaitMS: 5000})
			check(t, err)
			lost[id] = view.Execution.FinishedAt
			return view.Execution.Status.Final()
		})
	}
	if took := lost[ids[0]].Sub(died); took > 15*time.Second {
		t.Errorf("the killed worker's task was lost after %s", took)
	}
	sleep.await(t, 0)
	contains(t, cutOff.log(), "the lease could not be renewed")

	paused.signal(syscall.SIGCONT)
	frozen.signal(syscall.SIGCONT)
	link.cut.Store(false)
	for _, worker := range []*service{paused, frozen, cutOff} {
		worker.until("its report is refused", func() bool { return strings.Contains(worker.log(), "the outcome was not recorded") })
	}
	eventually(t, "all three are back", func() bool { return len(c.alice.status().Workers) == 3 })
	c.alice.prints("ok\n", "ok")
	for _, id := range ids {
		c.alice.await(id, events.Lost)
	}
	if starts := gates.read("killed.log") + gates.read("paused.log"); starts != "started\nstarted\n" || sleep.count() > 0 {
		t.Errorf("something ran again: %q", starts)
	}
}

func TestTeamTasksOutliveARestartAndADrain(t *testing.T) {
	c := newCrew(t, nil)
	gates := c.gate()
	worker := c.worker("one", "--slots", "2", "--allow", "paths")
	c.bob.trust()
	follower := c.alice.service("run", "gated", "x")
	follower.until("it has begun", func() bool { return strings.Contains(follower.log(), "before") })
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		c.server.stop(signal)
		c.start()
		eventually(t, "the worker is back", func() bool { return len(c.alice.status().Workers) == 1 })
	}

	worker.signal(syscall.SIGTERM)
	eventually(t, "the worker takes no more", func() bool { return c.alice.status().Workers[0].Slots == 0 })
	queued := c.alice.detach("gated", "y")
	gates.write(files{"x": ""})
	<-worker.exited
	<-follower.exited
	if worker.cmd.ProcessState.ExitCode() != 0 || follower.log() != "before\nafter\n" || gates.read("x.log") != "started\n" {
		t.Errorf("the worker ended as %v, and the task printed %q", worker.cmd.ProcessState, follower.log())
	}
	c.alice.await(queued, events.Queued)

	c.server.stop(syscall.SIGTERM)
	c.flags = append(c.flags, "--slots", "1", "--allow", "paths")
	c.start()
	c.alice.reaches(queued, events.Running)
	c.server.signal(syscall.SIGTERM)
	c.server.until("the server is draining", func() bool {
		status, _ := fetchURL(c.url + "/readyz")
		return status == http.StatusServiceUnavailable
	})
	gates.write(files{"y": ""})
	<-c.server.exited
	if c.server.cmd.ProcessState.ExitCode() != 0 {
		t.Errorf("the server ended as %v", c.server.cmd.ProcessState)
	}
	c.start()
	c.alice.await(queued, events.Succeeded)
}

func TestTeamCutsOffARevokedOrExpiredToken(t *testing.T) {
	c := newCrew(t, nil)
	c.gate()
	worker := c.worker("one", "--allow", "paths")
	c.bob.trust()
	id := c.bob.detach("gated", "x")
	follower := c.alice.service("logs", "-f", id)
	follower.until("it follows", func() bool { return strings.Contains(follower.log(), "before") })
	raw, waiting := c.alice.raw(), c.alice.post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wait","_meta":{"progressToken":1},"arguments":{"task_id":"last","wait_secs":600}}}`)
	defer waiting.Body.Close()

	c.must("token", "revoke", "alice")
	_, _ = io.Copy(io.Discard, waiting.Body) // All that matters is that it ends.
	eventually(t, "the connection is cut", raw.Conn.IsClosed)
	<-follower.exited
	contains(t, follower.log(), "revoked")
	c.alice.fails("unknown, expired or revoked", "history")
	c.member("alice", "agent").must("history")
	c.alice.fails("unknown, expired or revoked", "history")

	brief := c.member("brief", "agent", "--ttl", "5s")
	eventually(t, "the expired token's connection is cut", brief.raw().Conn.IsClosed)
	brief.fails("unknown, expired or revoked", "history")
	c.must("token", "revoke", "one")
	<-worker.exited
	if worker.cmd.ProcessState.ExitCode() == 0 {
		t.Error("a revoked worker ended as if all were well")
	}
	contains(t, worker.log(), "revoked")
	if stored := c.must("audit", "export") + c.must("token", "list", "--json") + c.server.log(); strings.Contains(stored, c.bob.token) {
		t.Error("a token is kept in the clear")
	}
}
