package client_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A daemon is a real broker in this process, behind which a test answers as the orchestrator.
type daemon struct {
	t      *testing.T
	broker *server.Server
	own    *nats.Conn

	mu      sync.Mutex
	callers []*nats.Conn // one for each dial
}

var api = wire.API(wire.Local)

func newDaemon(t *testing.T, env wire.Env) (*daemon, *client.Client) {
	t.Helper()
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	must(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	own, err := nats.Connect("", nats.InProcessServer(broker))
	must(t, err)
	t.Cleanup(own.Close)
	d := &daemon{t: t, broker: broker, own: own}
	c := client.New(d, func(name string) (string, bool) {
		value, set := env[name]
		return value, set
	})
	t.Cleanup(c.Close)
	return d, c
}

func (d *daemon) Dial(context.Context) (rpc.Peer, error) {
	conn, err := nats.Connect("", nats.InProcessServer(d.broker))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.callers = append(d.callers, conn)
	return rpc.Peer{Conn: conn, Prefix: api}, err
}

// hangUp ends the client's connection, so the reply to its request is lost.
func (d *daemon) hangUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.callers[len(d.callers)-1].Close()
}

// answer serves an operation, and tells handle how many requests came before.
// It returns a function that lists the requests so far.
func answer[Req, Resp any](d *daemon, op wire.Op[Req, Resp], handle func(before int, req Req) (Resp, error)) func() []Req {
	var mu sync.Mutex
	var heard []Req
	_, err := d.own.Subscribe(wire.Subject(api, string(op)), func(msg *nats.Msg) {
		rpc.Answer(msg, op, func(req Req) (Resp, error) {
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, req)
			return handle(len(heard)-1, req)
		})
	})
	must(d.t, errors.Join(err, d.own.Flush()))
	return func() []Req {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(heard)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACommandIsSentAgainWithTheSameID(t *testing.T) {
	d, c := newDaemon(t, nil)
	heard := answer(d, wire.OpRun, func(before int, run wire.Run) (view wire.View, err error) {
		if before == 0 {
			d.hangUp()
		}
		view.Execution.ID = run.ID
		return view, nil
	})
	view, err := c.Run(t.Context(), wire.Run{Task: "build"})
	must(t, err)
	runs := heard()
	if len(runs) != 2 || runs[0].ID == "" || runs[1].ID != runs[0].ID || view.Execution.ID != runs[0].ID {
		t.Errorf("sent %+v, and got execution %q", runs, view.Execution.ID)
	}
}

func TestOnlyAnUnavailableOrchestratorIsAskedAgain(t *testing.T) {
	d, c := newDaemon(t, nil)
	heard := answer(d, wire.OpLook, func(before int, _ wire.Look) (wire.View, error) {
		if before < 2 {
			return wire.View{}, wire.Errorf(wire.Unavailable, "starting")
		}
		return wire.View{}, wire.Errorf(wire.NotFound, "no such execution")
	})
	_, err := c.Look(t.Context(), wire.Look{ID: "last"})
	if !wire.Is(err, wire.NotFound) || len(heard()) != 3 {
		t.Errorf("got %v after %d requests, want NotFound after 3", err, len(heard()))
	}
}

func TestTheWaitForAnOrchestratorEndsWithItsContext(t *testing.T) {
	d, c := newDaemon(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	answer(d, wire.OpLook, func(before int, _ wire.Look) (wire.View, error) {
		if before == 2 {
			cancel()
		}
		return wire.View{}, wire.Errorf(wire.Unavailable, "starting")
	})
	if _, err := c.Look(ctx, wire.Look{ID: "last", WaitMS: time.Minute.Milliseconds()}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAServerOfAnotherProtocolIsNotWaitedFor(t *testing.T) {
	d, c := newDaemon(t, nil)
	answer(d, wire.OpHello, func(int, wire.Greeting) (wire.Hello, error) {
		return wire.Hello{Build: wire.Build{Protocol: wire.Protocol + 1}}, nil
	})
	if _, err := c.Look(t.Context(), wire.Look{ID: "last"}); !wire.Is(err, wire.Conflict) {
		t.Errorf("got %v", err)
	}
}

func TestVariablesAreSentOnlyOnceTheyAreAskedFor(t *testing.T) {
	d, c := newDaemon(t, wire.Env{"GRANTED": "yes", "OTHER": "private"})
	heard := answer(d, wire.OpRun, func(_ int, run wire.Run) (wire.View, error) {
		if run.Task == "deploy" && len(run.Passed) == 0 {
			return wire.View{}, &wire.Error{Code: wire.EnvNeeded, Names: []string{"GRANTED", "UNSET"}}
		}
		return wire.View{}, nil
	})
	for _, task := range []string{"deploy", "deploy", "build"} {
		_, err := c.Run(t.Context(), wire.Run{Task: task})
		must(t, err)
	}
	var counts []int
	for _, run := range heard() {
		counts = append(counts, len(run.Passed))
	}
	// The second deploy needs no asking, and build gets nothing of deploy's.
	if want := []int{0, 2, 2, 0}; !slices.Equal(counts, want) {
		t.Fatalf("the requests had %v variables, want %v", counts, want)
	}
	passed := heard()[1].Passed
	if passed["GRANTED"] == nil || *passed["GRANTED"] != "yes" || passed["UNSET"] != nil {
		t.Errorf("passed %v", passed)
	}
}

func TestRebuildStartsOnceAndWaitsForTheEnd(t *testing.T) {
	d, c := newDaemon(t, nil)
	heard := answer(d, wire.OpRebuild, func(before int, _ wire.Rebuild) (wire.Rebuilding, error) {
		return wire.Rebuilding{Read: uint64(before), Total: 2, Done: before == 2}, nil
	})
	var shown []uint64
	must(t, c.Rebuild(t.Context(), func(done, _ uint64) { shown = append(shown, done) }))
	if !slices.Equal(heard(), []wire.Rebuild{{Start: true}, {}, {}}) || !slices.Equal(shown, []uint64{0, 1, 2}) {
		t.Errorf("asked %v, and showed %v", heard(), shown)
	}
}
