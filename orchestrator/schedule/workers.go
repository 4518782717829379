package schedule

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

type worker struct {
	instance, name string
	claim          wire.Claim // the latest; zero if it has not claimed since this state began
	renewed        time.Time
	running        map[string]*events.Execution
	commands       int           // how many of those take no slot
	commandsOf     map[owner]int // the same, by owner
	contact        contact
	answer         answer
}

func (s *State) worker(instance, name string) *worker {
	w := s.workers[instance]
	if w == nil {
		w = &worker{instance: instance, name: name, running: map[string]*events.Execution{}, commandsOf: map[owner]int{}}
		s.workers[instance] = w
	}
	return w
}

func (w *worker) embedded() bool { return strings.HasPrefix(w.instance, wire.Instance(wire.Local, "")) }

// Claim renews a worker's lease. It returns what the worker must stop, and what it was given but
// has not received.
func (s *State) Claim(now time.Time, instance string, claim wire.Claim) (lease wire.Lease, missing []string) {
	w := s.worker(instance, claim.Worker)
	w.claim, w.renewed = claim, now
	if w.contact == gone {
		w.contact = responsive
	}
	// A data directory has one embedded worker at a time, so its predecessor is certainly gone.
	s.drop(now, "runclerk stopped while it ran", func(old *worker) bool {
		return old != w && w.embedded() && old.embedded() && old.name == w.name
	})
	for _, id := range claim.Running {
		if x := w.running[id]; x == nil || x.CancelledBy != "" {
			lease.Halt = append(lease.Halt, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.running)) {
		if !slices.Contains(claim.Running, id) {
			missing = append(missing, id)
		}
	}
	lease.Assigned = len(w.running)
	return lease, missing
}

// Finish records a worker's report. One that comes late, twice or from anyone else changes nothing.
func (s *State) Finish(now time.Time, instance, id string, end *events.Finished) error {
	x := s.open[id]
	if x == nil || x.Status != events.Running || x.Started.Instance != instance {
		return wire.Errorf(wire.Conflict, "execution %s is not running on this worker", id)
	}
	if !end.Status.Final() {
		return wire.Errorf(wire.InvalidRequest, "%q is not a final status", end.Status)
	}
	if end.Status == events.Cancelled && x.CancelledBy != "" {
		end.Reason = cancelReason(x, x.CancelledBy)
	}
	s.finish(now, x.Started.Worker, x, end)
	s.Answered(now, instance) // So the slot is filled again with no ping.
	return nil
}

// Lapse marks as lost whatever runs on a worker whose lease has ended. Nothing is ever run again.
func (s *State) Lapse(now time.Time) {
	s.drop(now, "its worker stopped answering", func(w *worker) bool { return now.Sub(w.renewed) > wire.LeaseTime })
}

func (s *State) drop(now time.Time, why string, gone func(*worker) bool) {
	for _, instance := range slices.Sorted(maps.Keys(s.workers)) {
		if w := s.workers[instance]; gone(w) {
			end := events.Finished{Status: events.Lost, Reason: why + ", so its outcome is unknown; it is not run again"}
			s.finishAll(now, events.System, end, func(x *events.Execution) bool { return w.running[x.ID] != nil })
			delete(s.workers, instance)
		}
	}
}
