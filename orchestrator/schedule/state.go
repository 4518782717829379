// Package schedule is the orchestrator's state machine: who waits, who runs where, and what
// happens next. It is pure. Each decision applies its events at once and queues them for [State.Take];
// the caller makes them durable, and only then acts on them.
//
// The scenarios in testdata are its specification.
package schedule

import (
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
)

// State is the fold of the log's open executions, plus the workers' claims, which
// are not events. It is not safe for concurrent use.
type State struct {
	seq   uint64 // of the last event applied
	ready []events.Event
	folds []Fold

	open map[string]*events.Execution // every execution that has no final status
	// queues holds each actor's queued executions, oldest first. No queue is empty.
	queues map[string][]*events.Execution
	// queuedAt holds, for each queued execution, the seq of the event that queued it.
	queuedAt map[string]uint64
	// queuedCommands counts those of them that need no slot.
	queuedCommands int
	// served holds the seq of the event that last started one of an actor's executions.
	served map[string]uint64
	held   map[lock]bool // the concurrency keys of the running executions
	lanes  map[int]bool  // their output lanes
	// workers has an entry, by instance, for each running execution and each live claim.
	workers map[string]*worker
	paused  bool
	pings   []string // the instances to ping
	ticked  time.Time

	// Trust must be set before the first request.
	Trust Trust
	// MaxWaiting bounds the executions that one actor has queued or awaiting approval.
	MaxWaiting int
	// Node is the name of the orchestrator's node, in a cluster.
	Node string
}

type lock struct{ project, key string }

// Trust is all that the scheduler asks about trust, which package projects keeps.
type Trust interface {
	// Stands reports whether the event of a seq trusted a project, and that has not been withdrawn.
	Stands(project string, seq uint64) bool
}

// New returns the state at the end of a log. The events include those of its open executions, in
// order. Whoever was running something gets one lease from now to claim it again.
func New(seq uint64, past []events.Event, now time.Time) (*State, error) {
	s := &State{
		open: map[string]*events.Execution{}, queues: map[string][]*events.Execution{}, served: map[string]uint64{},
		held: map[lock]bool{}, lanes: map[int]bool{}, workers: map[string]*worker{},
		MaxWaiting: MaxWaiting, queuedAt: map[string]uint64{}, ticked: now,
	}
	for _, e := range past {
		if err := s.apply(e); err != nil {
			return nil, err
		}
	}
	s.seq = seq
	for _, w := range s.workers {
		w.renewed = now
	}
	return s, nil
}

// A Fold is state that another package keeps of the log, such as the tokens. It is given each event
// that is not about an execution, as that is decided, so one decision can rest on it and on the schedule.
type Fold interface{ Apply(events.Event) }

// Attach gives a fold the events that the state began with, and from then on each new one.
func (s *State) Attach(fold Fold, past []events.Event) {
	for _, e := range past {
		if !e.AboutExecution() {
			fold.Apply(e)
		}
	}
	s.folds = append(s.folds, fold)
}

// Take returns the events decided since the last call.
func (s *State) Take() []events.Event {
	ready := s.ready
	s.ready = nil
	return ready
}

// Record decides an event, if the fold accepts it.
func (s *State) Record(now time.Time, actor, subject string, data events.Data) error {
	e := events.Event{Seq: s.seq + 1, Time: now.UTC().Truncate(time.Microsecond), Actor: actor, Subject: subject, Data: data}
	if err := s.apply(e); err != nil {
		return err
	}
	s.seq, s.ready = e.Seq, append(s.ready, e)
	return nil
}

// record is for an event whose execution the caller has just seen in the right status.
func (s *State) record(now time.Time, actor, subject string, data events.Data) {
	if err := s.Record(now, actor, subject, data); err != nil {
		panic(err)
	}
}

func (s *State) apply(e events.Event) error {
	if !e.AboutExecution() {
		for _, fold := range s.folds {
			fold.Apply(e)
		}
		return nil
	}
	x := s.open[e.Subject]
	if x == nil {
		x = new(events.Execution)
	}
	before := x.Status
	if err := x.Apply(e); err != nil || x.Status == before {
		return err
	}
	s.leave(x, before)
	s.enter(x, e.Seq)
	return nil
}

func (s *State) leave(x *events.Execution, status events.Status) {
	switch status {
	case events.Queued:
		delete(s.queuedAt, x.ID)
		if !takesSlot(x.Requested) {
			s.queuedCommands--
		}
		queue := s.queues[x.Actor]
		if i := slices.Index(queue, x); len(queue) == 1 {
			delete(s.queues, x.Actor)
		} else if i == 0 {
			s.queues[x.Actor] = queue[1:]
		} else {
			s.queues[x.Actor] = slices.Delete(queue, i, i+1)
		}
	case events.Running:
		s.hold(x, false)
		w := s.workers[x.Started.Instance]
		delete(w.running, x.ID)
		w.occupy(x, -1)
	}
}

func (s *State) enter(x *events.Execution, seq uint64) {
	s.open[x.ID] = x
	switch {
	case x.Status == events.Queued:
		s.queues[x.Actor] = append(s.queues[x.Actor], x)
		s.queuedAt[x.ID] = seq
		if !takesSlot(x.Requested) {
			s.queuedCommands++
		}
	case x.Status == events.Running:
		s.hold(x, true)
		s.served[x.Actor] = seq
		w := s.worker(x.Started.Instance, x.Started.Worker)
		w.running[x.ID] = x
		w.occupy(x, 1)
	case x.Status.Final():
		delete(s.open, x.ID)
	}
}

func (s *State) hold(x *events.Execution, held bool) {
	s.lanes[x.Started.Lane] = held
	for _, key := range x.Requested.Concurrency {
		if held {
			s.held[lock{x.Requested.Project, key}] = true
		} else {
			delete(s.held, lock{x.Requested.Project, key})
		}
	}
}

// Pinned returns the snapshots that a project's open executions need, however old they are.
func (s *State) Pinned(project string) (snapshots []string) {
	for _, x := range s.open {
		if x.Requested.Project == project {
			snapshots = append(snapshots, x.Requested.Snapshot, x.Requested.ApprovedSnapshot())
		}
	}
	return snapshots
}

// Count returns how many executions have each status that is not final.
func (s *State) Count() map[events.Status]int {
	counts := map[events.Status]int{}
	for _, x := range s.open {
		counts[x.Status]++
	}
	return counts
}

// inOrder returns the open executions that match, oldest first, so that decisions are repeatable.
func (s *State) inOrder(match func(*events.Execution) bool) (found []*events.Execution) {
	for _, x := range s.open {
		if match(x) {
			found = append(found, x)
		}
	}
	slices.SortFunc(found, func(a, b *events.Execution) int { return int(a.Seq) - int(b.Seq) })
	return found
}
