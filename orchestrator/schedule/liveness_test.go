package schedule_test

import (
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// A yard is a state with one trusted project, and workers of four slots that have just claimed.
type yard struct {
	*schedule.State
	t   *testing.T
	now time.Time
}

func newYard(t *testing.T, instances ...string) *yard {
	s, _, err := newState(0, nil, epoch)
	if err == nil {
		err = s.Record(epoch, "admin", "shop", &events.Trusted{})
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, instance := range instances {
		s.Claim(epoch, instance, wire.Claim{Worker: instance, Instance: instance, Slots: 4})
	}
	return &yard{s, t, epoch}
}

func (y *yard) request(count int) {
	for range count {
		if err := y.Request(y.now, "alice", events.NewID(), &events.Requested{Project: "shop", TrustSeq: 1, Snapshot: "sent"}, nil); err != nil {
			y.t.Fatal(err)
		}
	}
}

// expect dispatches, and checks on which workers that starts something and which it has pinged.
func (y *yard) expect(starts, pings []string) {
	y.t.Helper()
	y.Dispatch(y.now, 0)
	var started []string
	for _, e := range y.Take() {
		if data, ok := e.Data.(*events.Started); ok {
			started = append(started, data.Instance)
		}
	}
	if pinged := y.TakePings(); !slices.Equal(started, starts) || !slices.Equal(pinged, pings) {
		y.t.Fatalf("it started work on %q and pinged %q; want %q and %q", started, pinged, starts, pings)
	}
}

func TestWorkStartsOnlyOnAWorkerThatHasAnsweredSinceItWasQueued(t *testing.T) {
	y := newYard(t, "w.a", "w.b")
	y.Answered(y.now, "w.a")
	y.request(3)
	y.expect(nil, []string{"w.a", "w.b"})
	y.Answered(y.now, "w.b")
	y.expect(nil, nil) // The first is a's turn.
	y.Gone("w.a")
	y.expect([]string{"w.b", "w.b", "w.b"}, nil)

	y.Claim(y.now, "w.a", wire.Claim{Worker: "w.a", Instance: "w.a", Slots: 4})
	y.request(1)
	y.expect(nil, []string{"w.a"})
}

func TestPingsKeepTheLoadEven(t *testing.T) {
	y := newYard(t, "w.a", "w.b", "w.c")
	y.request(2)
	y.expect(nil, []string{"w.a", "w.b"})
	y.Answered(y.now, "w.a")
	y.expect([]string{"w.a"}, nil)
	y.Answered(y.now, "w.b")
	y.expect([]string{"w.b"}, nil)
}

func TestASlowWorkerIsPassedOverAndAloneStillGetsWork(t *testing.T) {
	y := newYard(t, "w.a", "w.b")
	y.request(1)
	y.expect(nil, []string{"w.a"})
	y.Slow("w.a")
	y.expect(nil, []string{"w.b"})
	y.Gone("w.b")
	y.expect(nil, nil)
	y.Answered(y.now, "w.a")
	y.expect([]string{"w.a"}, nil)
}

func TestAnAnswerGoesStale(t *testing.T) {
	y := newYard(t, "w.a")
	y.request(1)
	y.Answered(y.now, "w.a")
	y.now = y.now.Add(time.Second)
	y.expect(nil, []string{"w.a"})
}

func TestOnlyTheLeadersOwnWorkerNeedsNoPing(t *testing.T) {
	y := newYard(t, "local.follower", "local.leader")
	y.Node = "local.leader"
	y.request(1)
	y.expect(nil, []string{"local.follower"})
	y.Gone("local.follower")
	y.expect([]string{"local.leader"}, nil)
}

func TestAPauseOfTheOrchestratorCostsNoWorkerItsPlace(t *testing.T) {
	for _, pause := range []time.Duration{4 * time.Second, 8 * time.Second, time.Hour} {
		y := newYard(t, "w.a")
		y.request(1)
		y.Answered(y.now, "w.a")
		y.expect([]string{"w.a"}, nil)
		y.now = y.now.Add(pause)
		y.Tick(y.now)
		y.Lapse(y.now)
		if load := y.Load(y.now, nil); load.Running != 1 || len(load.Workers) != 1 || len(y.Inspectors(y.now, wire.Source{Snapshot: "sent"})) != 1 {
			t.Errorf("after %s: %+v", pause, load)
		}
	}
}
