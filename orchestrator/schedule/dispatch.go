package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
)

// Pause stops new executions from starting. They stay queued in the log.
func (s *State) Pause() { s.paused = true }

// Paused reports whether Pause was called.
func (s *State) Paused() bool { return s.paused }

// Dispatch starts queued executions while workers have room. It takes actors in turn: the next
// is the one whose last start lies furthest back. No frame of output lies past outputAfter yet.
//
// Where the chosen worker has not just answered, the execution waits for a ping: see [State.TakePings].
func (s *State) Dispatch(now time.Time, outputAfter uint64) {
	var reserved []*worker // for the executions that wait for a ping
	for !s.paused && len(s.queues) > 0 {
		free := slices.DeleteFunc(s.freeWorkers(now, s.queuedCommands > 0), func(w *worker) bool { return slices.Contains(reserved, w) })
		if len(free) == 0 {
			return
		}
		var next *events.Execution
		var on *worker
		for actor, queue := range s.queues {
			if next != nil && s.served[actor] > s.served[next.Actor] {
				continue
			}
			x, w := s.firstReady(now, queue, free)
			if x != nil && (next == nil || s.served[actor] < s.served[next.Actor] || x.Seq < next.Seq) {
				next, on = x, w
			}
		}
		if next == nil {
			return
		}
		if s.present(now, on, next) {
			s.start(now, next, on, outputAfter)
			continue
		}
		able := slices.DeleteFunc(free, func(w *worker) bool { return !w.takes(next) })
		s.ping(now, next, able)
		reserved = append(reserved, able...)
	}
}

func (s *State) start(now time.Time, x *events.Execution, on *worker, outputAfter uint64) {
	started := &events.Started{Worker: on.name, Instance: on.instance, Sandbox: on.claim.Sandbox, After: outputAfter}
	if x.Requested.Grants.Unconfined {
		started.Sandbox = events.SandboxOff
	}
	if x.Requested.Remote() {
		started.Lane = events.GroupOfActor(x.Actor)
	}
	for s.lanes[started.Lane] {
		started.Lane++
	}
	s.record(now, events.System, x.ID, started)
}

func (s *State) firstReady(now time.Time, queue []*events.Execution, free []*worker) (*events.Execution, *worker) {
	for _, x := range queue {
		if s.need(x) != nil || s.heldKey(x) != "" || expired(x, now) {
			continue
		}
		for _, w := range free {
			if w.takes(x) {
				return x, w
			}
		}
	}
	return nil, nil
}

func (s *State) need(x *events.Execution) *events.Execution {
	for _, id := range x.Requested.Needs {
		if need := s.open[id]; need != nil {
			return need
		}
	}
	return nil
}

func (s *State) heldKey(x *events.Execution) string {
	for _, key := range x.Requested.Concurrency {
		if s.held[lock{x.Requested.Project, key}] {
			return key
		}
	}
	return ""
}

// Waiting says what a queued execution waits for, if that is more than a free slot.
func (s *State) Waiting(now time.Time, id string) string {
	x := s.open[id]
	if x == nil || x.Status != events.Queued {
		return ""
	}
	if need := s.need(x); need != nil {
		return fmt.Sprintf("it waits for %s@%s to be installed, by execution %s (%s)", need.Requested.Task, need.Requested.Version, need.ID, need.Status)
	}
	if key := s.heldKey(x); key != "" {
		return fmt.Sprintf("it waits for another execution to release the concurrency key %q", key)
	}
	if s.Stuck(now, id) {
		return unsuited(x.Requested)
	}
	return crowded(x, s.suitable(now, x.Requested))
}

// Stuck reports whether an execution is queued, and no connected worker could ever run it.
func (s *State) Stuck(now time.Time, id string) bool {
	x := s.open[id]
	return x != nil && x.Status == events.Queued && x.Requested.Remote() && len(s.suitable(now, x.Requested)) == 0
}

// suitable returns the connected workers that could run a request, once they have room.
func (s *State) suitable(now time.Time, req *events.Requested) []*worker {
	return s.workersByLoad(func(w *worker) bool { return s.recent(now, w) && w.slots() > 0 && w.suits(req) })
}
