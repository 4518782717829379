package schedule

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// What starts on a dead worker is lost without having run, and a claim only shows that a worker was
// alive a second ago. So an execution starts only on a worker that has answered since the execution
// was queued. [State.Dispatch] names the workers to ping, and the caller says how each ping went.

const (
	// offerTime is how long after its last claim a worker counts as connected.
	offerTime = 3 * wire.ClaimInterval
	// answerTime is how long an answer is good for.
	answerTime = 2 * PingPatience
	// PingPatience is how long work waits for one worker's answer before it turns to the others.
	PingPatience = 250 * time.Millisecond
	// TickInterval is how often [State.Tick] must be called.
	TickInterval = wire.ClaimInterval / 2
)

// A contact is how the last ping of a worker went.
type contact int

const (
	responsive contact = iota
	pinged             // the answer is awaited
	slow               // the answer is overdue, so other workers get the work
	gone               // it failed, and the worker has not claimed since
)

// An answer is the last sign that a worker was there at that very moment.
type answer struct {
	at  time.Time
	seq uint64 // of the last event by then
}

// Answered notes that a worker has just answered a ping, or has just reported.
func (s *State) Answered(now time.Time, instance string) {
	if w := s.workers[instance]; w != nil {
		w.contact, w.answer = responsive, answer{now, s.seq}
	}
}

// Slow notes that a ping has gone unanswered for [PingPatience].
func (s *State) Slow(instance string) {
	if w := s.workers[instance]; w != nil && w.contact == pinged {
		w.contact = slow
	}
}

// Gone notes that a worker cannot be reached. It gets no work until it claims again, and keeps its lease.
func (s *State) Gone(instance string) {
	if w := s.workers[instance]; w != nil {
		w.contact = gone
	}
}

// TakePings returns the instances to ping since the last call. Each ping must end in [State.Answered]
// or [State.Gone].
func (s *State) TakePings() []string {
	pings := s.pings
	s.pings = nil
	return pings
}

// present reports whether a worker has shown that it is there since an execution was queued.
func (s *State) present(now time.Time, w *worker, x *events.Execution) bool {
	return s.own(w) || w.answer.seq >= s.queuedAt[x.ID] && now.Sub(w.answer.at) <= answerTime
}

// ping has the workers pinged that could take an execution, but no more of them than there is work for.
func (s *State) ping(now time.Time, x *events.Execution, able []*worker) {
	for _, w := range able[:min(len(able), len(s.queuedAt))] {
		if w.contact == responsive && !s.present(now, w, x) {
			w.contact, s.pings = pinged, append(s.pings, w.instance)
		}
	}
}

// Candidate returns the worker to ping before a request is admitted, so that the request and its
// start can share one commit. It returns "" if no ping is needed, or if other work comes first.
func (s *State) Candidate(now time.Time, req *events.Requested) string {
	if !req.Remote() || req.Approval != nil || len(s.queuedAt) > 0 {
		return ""
	}
	free := s.freeWorkers(now, !takesSlot(req))
	i := slices.IndexFunc(free, func(w *worker) bool { return w.suits(req) })
	if i < 0 || s.own(free[i]) {
		return ""
	}
	return free[i].instance
}

// own reports whether a worker is in the orchestrator's process, where the two live and die together.
func (s *State) own(w *worker) bool { return w.embedded() && (s.Node == "" || w.name == s.Node) }

// Tick tells the state that the orchestrator is running. A long gap since the last tick means that
// it was paused. Workers could not renew their leases meanwhile, so that time does not count.
func (s *State) Tick(now time.Time) {
	gap := now.Sub(s.ticked)
	s.ticked = now
	if gap <= 3*TickInterval {
		return
	}
	for _, w := range s.workers {
		w.renewed = w.renewed.Add(min(gap, now.Sub(w.renewed)))
	}
}

// recent reports whether a worker has claimed lately. It may have been found gone since.
func (s *State) recent(now time.Time, w *worker) bool {
	return w.claim.Instance != "" && (s.own(w) || now.Sub(w.renewed) <= offerTime)
}

// liveWorkers returns those that are connected, the least busy first.
func (s *State) liveWorkers(now time.Time) []*worker {
	return s.workersByLoad(func(w *worker) bool { return s.recent(now, w) && w.contact != gone })
}

// freeWorkers returns those that have a free slot, and for a command all that take work.
func (s *State) freeWorkers(now time.Time, forCommand bool) []*worker {
	return slices.DeleteFunc(s.liveWorkers(now), func(w *worker) bool {
		return w.contact == slow || w.slots() == 0 || !forCommand && !w.hasFreeSlot()
	})
}

// slots returns how many tasks a worker can run now.
func (w *worker) slots() int {
	if w.claim.Trouble != "" {
		return 0
	}
	return w.claim.Slots
}

func (s *State) workersByLoad(match func(*worker) bool) (found []*worker) {
	for _, w := range s.workers {
		if match(w) {
			found = append(found, w)
		}
	}
	slices.SortFunc(found, func(a, b *worker) int {
		return cmp.Or(a.busySlots()-b.busySlots(), a.commands-b.commands, strings.Compare(a.instance, b.instance))
	})
	return found
}

// An Inspector is a worker that can answer questions about a project.
type Inspector struct {
	Instance string
	Own      bool // it is in the orchestrator's process
}

// Inspectors returns the workers that can look at a project, the best first. That is the one that
// would get the next execution, whose workspace is then ready.
func (s *State) Inspectors(now time.Time, source wire.Source) (inspectors []Inspector) {
	able := s.workersByLoad(func(w *worker) bool { return w.inspects(source) && w.contact != gone })
	rank := func(w *worker) int {
		switch {
		case !s.recent(now, w) || w.contact == slow:
			return 3
		case w.slots() == 0:
			return 2
		case w.claim.Pool != "":
			return 1
		}
		return 0
	}
	slices.SortStableFunc(able, func(a, b *worker) int { return rank(a) - rank(b) })
	for _, w := range able {
		inspectors = append(inspectors, Inspector{w.instance, s.own(w)})
	}
	return inspectors
}

// Reconnecting reports whether a worker that could look at a project has claimed so lately that it
// may only be dialling again.
func (s *State) Reconnecting(now time.Time, source wire.Source) bool {
	return len(s.workersByLoad(func(w *worker) bool { return w.inspects(source) && s.recent(now, w) })) > 0
}

func (w *worker) inspects(source wire.Source) bool {
	if !source.Remote() {
		return w.claim.Instance != "" && w.embedded()
	}
	return w.claim.Instance != "" && w.serves(source.Project)
}
