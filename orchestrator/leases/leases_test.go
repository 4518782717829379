package leases_test

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/leases"
)

var embedded = access.Caller{Principal: wire.Local}

// A worker is the embedded one, played by the test.
type worker struct {
	*coretest.Rig
	t           *testing.T
	svc         *leases.Service
	instance    string
	assignments *nats.Subscription
}

func startWorker(t *testing.T) *worker {
	rig := coretest.Start(t)
	w := &worker{Rig: rig, t: t, instance: events.NewID()}
	w.svc = leases.New(leases.Config{Core: rig.Core, Store: rig.Store, Conn: rig.Conn, Build: wire.Build{Protocol: wire.Protocol}, Observer: coretest.Ignore{}})
	var err error
	w.assignments, err = rig.Conn.SubscribeSync(wire.WorkerPrefix(wire.Instance(wire.Local, w.instance)) + "." + string(wire.OpAssign))
	rig.Must(err)
	w.claim()
	return w
}

func (w *worker) claim(running ...string) wire.Lease {
	w.t.Helper()
	lease, err := w.svc.Claim(w.t.Context(), embedded, wire.Claim{Worker: "here", Instance: w.instance, Slots: 1, Build: w.svc.Build, Running: running})
	w.Must(err)
	return lease
}

func (w *worker) wantAssignments(want int) {
	w.t.Helper()
	w.Must(w.Conn.Flush())
	if got, _, err := w.assignments.Pending(); got != want {
		w.t.Errorf("%d assignments have come, and not %d: %v", got, want, err)
	}
}

func TestAnAssignmentIsSentAgainUntilTheWorkerClaimsIt(t *testing.T) {
	w := startWorker(t)
	if w.svc.WorksOn(wire.Local, coretest.Project) {
		t.Error("the worker has a project before it is given anything")
	}
	id := w.Request("alice", events.Requested{})
	w.wantAssignments(1)
	w.claim()
	w.wantAssignments(2)
	lease := w.claim(id, "unknown")
	w.wantAssignments(2)
	if !slices.Equal(lease.Halt, []string{"unknown"}) || !w.svc.WorksOn(wire.Local, coretest.Project) {
		t.Errorf("the worker is told to halt %q, or lacks the project", lease.Halt)
	}
}

func TestOutputIsStoredOnceInOrderAndOnlyFromItsWorker(t *testing.T) {
	w := startWorker(t)
	id := w.Request("alice", events.Requested{})
	send := func(c access.Caller, offset int64) error {
		_, err := w.svc.Output(t.Context(), c, wire.Bytes(frame.New(nil, id, [2]int64{offset}).Append(frame.Stdout, time.Now(), []byte("hello"))))
		return err
	}
	w.Must(send(embedded, 0))
	w.Must(send(embedded, 0))
	w.WantCode(send(embedded, 6), wire.Conflict)
	w.WantCode(send(access.Caller{Principal: "other"}, 5), wire.Conflict)
	_, err := w.svc.Finish(t.Context(), embedded, wire.Report{ID: id, Instance: w.instance, Finished: events.Finished{Status: events.Succeeded}})
	w.Must(err)
	w.WantCode(send(embedded, 5), wire.Conflict)
	if got := w.Execution(id).Finished.Stdout.Bytes; got != 5 || w.Store.Output.Last() != 1 {
		t.Errorf("the record has %d bytes, in %d frames", got, w.Store.Output.Last())
	}
}

func TestAQuestionToAWorkerThatHasGoneFailsAtOnce(t *testing.T) {
	w := startWorker(t) // It listens for no question.
	_, err := w.svc.Inspect(t.Context(), wire.Inspect{Source: wire.Source{Dir: "/shop"}})
	w.WantCode(err, wire.Unavailable)
}
