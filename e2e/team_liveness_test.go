package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// sixSucceedOn asks for six tasks at once, and checks that each runs, on a worker whose name has a prefix.
func (m member) sixSucceedOn(prefixes ...string) {
	m.t.Helper()
	c, ids := m.direct(), make(chan string)
	for range 6 {
		go func() {
			view, err := c.Run(m.t.Context(), wire.Run{Submission: wire.Submission{Source: wire.Source{Project: "shop"}}, Task: "ok"})
			if err != nil {
				m.t.Error(err)
			}
			ids <- view.Execution.ID
		}()
	}
	for range 6 {
		worker := m.reaches(<-ids, events.Succeeded).Worker
		if name, _, _ := strings.Cut(worker, "@"); !strings.Contains(strings.Join(prefixes, " "), name) {
			m.t.Errorf("a task ran on %s", worker)
		}
	}
}

func TestTeamStartsNoWorkOnADeadOrPausedWorker(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@true")})
	c.worker("zealous")
	c.bob.trust()
	c.alice.must("push")
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGSTOP} {
		// Of two idle workers, the one whose name comes first is asked first.
		victim := c.worker(fmt.Sprint("ailing", 9-i))
		if i >= 2 { // The server does not know this snapshot, so a worker must look at it first.
			c.write(files{"edit": fmt.Sprint(i)})
			victim.signal(signal)
			c.alice.must("push")
		}
		victim.signal(signal)
		c.alice.sixSucceedOn("zealous")
		victim.stop(syscall.SIGKILL)
	}
}

func TestAClusterStartsNoWorkOnAKilledFollower(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n", "justfile": recipes("ok:\n@true")})
	c := w.trio()
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--slots", "2")
	}
	bringUp(c.nodes...)
	bob := c.member("bob", "reviewer")
	eventually(t, "each node's worker has claimed", func() bool { return len(bob.status().Workers) == 3 })
	bob.trust()
	bob.must("push")
	leader, followers := c.roles(bob.world)
	followers[0].server.stop(syscall.SIGKILL)
	bob.sixSucceedOn(leader.name, followers[1].name)
}

// The daemon and the server share one wait.
func TestTheNextRunAfterAPauseRuns(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@echo ok")})
	c.worker("one")
	c.bob.trust()
	laptop := anotherWorld(t, files{"justfile": recipes("ok:\n@echo ok")})
	laptop.trust()
	daemon := laptop.status().PID
	check(t, syscall.Kill(daemon, syscall.SIGSTOP))
	c.server.signal(syscall.SIGSTOP)
	c.write(files{"edit": "so that a worker must be asked"})
	time.Sleep(8 * time.Second) // the fault itself
	check(t, syscall.Kill(daemon, syscall.SIGCONT))
	c.server.signal(syscall.SIGCONT)
	for _, run := range []*service{laptop.service("run", "ok"), c.alice.service("run", "ok")} {
		<-run.exited
		if run.cmd.ProcessState.ExitCode() != 0 || strings.Contains(run.log(), "runclerk worker") {
			t.Errorf("after the pause: %s", run.log())
		}
	}
}

func TestTeamRefusesAWorkerOfAnotherProtocolByName(t *testing.T) {
	c := newCrew(t, nil)
	peer := c.member("builders", "worker").raw()
	for build, want := range map[wire.Build]string{
		{}: "states no version (protocol 1)",
		{Version: "v9.0.0", Protocol: wire.Protocol + 1}: fmt.Sprintf("runclerk v9.0.0 (protocol %d)", wire.Protocol+1),
	} {
		_, err := rpc.Call(t.Context(), peer, wire.OpClaim, wire.Claim{Worker: "old", Instance: events.NewID(), Slots: 1, Build: build})
		if !wire.Is(err, wire.Forbidden) { // That code ends a worker of any version.
			t.Fatalf("got %v", err)
		}
		contains(t, err.Error(), "builders@old", want, fmt.Sprintf("(protocol %d)", wire.Protocol), "on the worker")
	}
	if workers := c.alice.status().Workers; len(workers) > 0 {
		t.Errorf("these are connected: %v", workers)
	}
}

// A client of protocol 1 asks under an operation's bare name.
func TestAClientOfTheFirstProtocolIsToldToUpgrade(t *testing.T) {
	c := newCrew(t, nil)
	peer := c.bob.raw()
	for _, op := range []string{"review", "trust", "changes", "review-whole", "approve", "rerun", "run", "look", "list", "offer", "status"} {
		reply, err := peer.Conn.RequestWithContext(t.Context(), peer.Prefix+"."+op, []byte("{}"))
		check(t, err)
		if code := wire.Code(reply.Header.Get("Error")); code != wire.Conflict {
			t.Errorf("%s got the code %q", op, code)
		}
		contains(t, string(reply.Data), "upgrade it", "runclerk mcp")
	}

	// On the daemon's own socket it would not get that far if hello named another protocol.
	local, err := client.Local{Dir: datadir.Dir(c.data)}.Dial(t.Context())
	check(t, err)
	defer local.Conn.Close()
	for greeting, want := range map[wire.Greeting]int{{}: 1, wire.Greet(): wire.Protocol, {Protocol: wire.Protocol + 1}: wire.Protocol} {
		if hello, err := rpc.Call(t.Context(), local, wire.OpHello, greeting); err != nil || hello.Build.Protocol != want {
			t.Errorf("a caller of protocol %d is told of %d: %v", greeting.Protocol, hello.Build.Protocol, err)
		}
	}
}

func TestAServerWithNoWorkerDoesNotLookWell(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@true"), "runclerk.toml": "project = 'shop'\n[tasks.ok]\npool = 'big'\n"})
	only := c.member("only", "worker", "--project", "shop").startWorker()
	c.bob.trust()
	for _, m := range []member{c.alice, c.member("sam", "reviewer", "--project", "shop")} {
		contains(t, m.must("doctor"), "skip  runners", "is trusted")
	}
	olga := c.member("olga", "agent", "--project", "other")
	eventually(t, "olga's project has a problem", func() bool { return strings.Contains(olga.cli("status").stderr, "takes tasks of other") })
	c.alice.must("status")

	only.stop(syscall.SIGKILL)
	eventually(t, "it is a problem", func() bool { return strings.Contains(c.alice.cli("status").stderr, "no connected worker takes tasks") })
	contains(t, c.alice.fails("FAIL", "doctor").stdout, "FAIL  workers")
	small := c.worker("small")
	c.alice.awaitHealth()

	c.alice.detach("ok")
	small.stop(syscall.SIGTERM)
	eventually(t, "the queued task is a second problem", func() bool { return len(c.alice.status().Problems) == 2 })
	if status, body := fetchURL(c.url + "/readyz"); status != http.StatusOK || body != "degraded: workers\n" {
		t.Errorf("/readyz answers %d %s", status, body)
	}
}

func TestTeamStatusReportsWorkThatNoWorkerCanTake(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@true"), "runclerk.toml": "project = 'shop'\n[tasks.ok]\npool = 'big'\n"})
	c.worker("small")
	c.bob.trust()
	id := c.alice.detach("ok")
	eventually(t, "it is a problem", func() bool { return len(c.alice.status().Problems) > 0 })
	c.alice.fails("runclerk worker --pool big", "status")
	c.member("olga", "agent", "--project", "other").must("status")
	c.worker("large", "--pool", "big")
	c.alice.reaches(id, events.Succeeded)
	c.alice.must("status")
}
