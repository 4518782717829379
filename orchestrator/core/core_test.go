package core_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// witness notes what the log held of each execution at the moment when it was assigned.
type witness struct {
	coretest.Ignore
	store    *store.Store
	assigned []events.Status
}

func (w *witness) Assign(assigned events.Execution, _ *wire.Inputs) {
	x, _ := w.store.History.Get(context.Background(), assigned.ID)
	w.assigned = append(w.assigned, x.Status)
}

func claim(rig *coretest.Rig) {
	rig.Core.Note(func(s *schedule.State, now time.Time) {
		s.Claim(now, wire.Instance(wire.Local, "one"), wire.Claim{Worker: "here", Instance: "one", Slots: 1})
	})
}

func TestAWorkerIsToldOnlyOfAStartThatIsInTheLog(t *testing.T) {
	rig := coretest.Start(t)
	workers := &witness{store: rig.Store}
	rig.Core.SetWorkers(workers)
	claim(rig)
	rig.Request("alice", events.Requested{})
	rig.Request("alice", events.Requested{}) // It finds no slot.
	if want := []events.Status{events.Running}; !slices.Equal(workers.assigned, want) {
		t.Errorf("the log said %q when the worker was told, and should say %q", workers.assigned, want)
	}
}

func TestTheNextTermGoesOnWithOpenExecutions(t *testing.T) {
	rig := coretest.Start(t)
	claim(rig)
	id := rig.Request("alice", events.Requested{})
	rig.Restart()
	ended := make(chan core.Progress)
	go func() {
		p, _ := rig.Core.Await(t.Context(), id, time.Minute, nil)
		ended <- p
	}()
	rig.Must(rig.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		return s.Finish(now, wire.Instance(wire.Local, "one"), id, &events.Finished{Status: events.Succeeded})
	}))
	if p := <-ended; p.Status != events.Succeeded {
		t.Errorf("whoever waited was told %q", p.Status)
	}
}

func TestADamagedLogTakesNoDecision(t *testing.T) {
	rig := coretest.Start(t)
	rig.Store.Fault = wire.Errorf(wire.StoreDamaged, "a batch is missing")
	rig.WantCode(rig.Core.Decide(store.Outcome, func(*schedule.State, time.Time) error {
		t.Error("the decision was made")
		return nil
	}), wire.StoreDamaged)
}
