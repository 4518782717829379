package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// MaxWaiting is the default of [State.MaxWaiting].
const MaxWaiting = 10_000

// ErrStopping sends a command on to the next orchestrator.
var ErrStopping = wire.Errorf(wire.Unavailable, "runclerk is stopping: try again")

// Request admits an execution, after the installs that it needs. Where the same install is
// already under way for the project, it waits for that one.
func (s *State) Request(now time.Time, actor, id string, req *events.Requested, installs []*events.Requested) error {
	if s.paused {
		return ErrStopping
	}
	if !s.Trust.Stands(req.Project, req.TrustSeq) {
		return wire.Errorf(wire.Untrusted, "trust in this project has just been withdrawn")
	}
	if s.open[id] != nil {
		return wire.Errorf(wire.Conflict, "execution %s exists already", id)
	}
	if len(s.open) >= s.MaxWaiting && s.waiting(actor) >= s.MaxWaiting {
		return wire.Errorf(wire.LimitExceeded, "%s has %d executions waiting, which is the limit: wait for some, or cancel them", actor, s.MaxWaiting)
	}
	for _, install := range installs {
		same := s.inOrder(func(x *events.Execution) bool {
			r := x.Requested
			return r.For != "" && !r.Remote() && x.CancelledBy == "" && r.Project == install.Project && r.Task == install.Task && r.Version == install.Version
		})
		need := events.NewID()
		if len(same) > 0 {
			need = same[0].ID
		} else {
			// A tool may need the one before it, as npm:x needs node.
			install.For, install.Needs = id, slices.Clone(req.Needs)
			s.record(now, actor, need, install)
		}
		req.Needs = append(req.Needs, need)
	}
	s.record(now, actor, id, req)
	return nil
}

func (s *State) waiting(actor string) (n int) {
	for _, x := range s.open {
		if x.Actor == actor && x.Status != events.Running {
			n++
		}
	}
	return n
}

// Approve lets an execution that awaits approval join the queue.
func (s *State) Approve(now time.Time, actor, id string) error {
	if s.paused {
		return ErrStopping
	}
	s.Expire(now)
	_, err := s.awaiting(id)
	if err == nil {
		s.record(now, actor, id, &events.Approved{})
	}
	return err
}

// Reject ends an execution that awaits approval.
func (s *State) Reject(now time.Time, actor, id string) error {
	x, err := s.awaiting(id)
	if err == nil {
		s.finish(now, actor, x, &events.Finished{Status: events.Rejected, Reason: actor + " rejected it"})
	}
	return err
}

func (s *State) awaiting(id string) (*events.Execution, error) {
	if x := s.open[id]; x != nil && x.Status == events.AwaitingApproval {
		return x, nil
	}
	return nil, wire.Errorf(wire.Conflict, "execution %s does not await approval: `runclerk show %[1]s` says how it stands", id)
}

// Cancel ends an execution that has not started, and asks a running one to stop.
// It does nothing to one that is over.
func (s *State) Cancel(now time.Time, actor, id string) {
	switch x := s.open[id]; {
	case x == nil || x.CancelledBy != "":
	case x.Status == events.Running:
		s.record(now, actor, id, &events.Cancelling{})
	default:
		s.finish(now, actor, x, &events.Finished{Status: events.Cancelled, Reason: cancelReason(x, actor) + " before it started"})
	}
}

// Untrust withdraws a project's trust, and with it every execution that has not started.
func (s *State) Untrust(now time.Time, actor, project string) {
	s.record(now, actor, project, &events.Untrusted{})
	s.finishAll(now, actor, events.Finished{Status: events.Rejected, Reason: "trust in the project was withdrawn before it started"},
		func(x *events.Execution) bool { return x.Requested.Project == project && x.Status != events.Running })
}

// RejectWaiting ends whatever one actor has asked for that has not started.
func (s *State) RejectWaiting(now time.Time, actor, whose, reason string) {
	s.finishAll(now, actor, events.Finished{Status: events.Rejected, Reason: reason},
		func(x *events.Execution) bool { return x.Actor == whose && x.Status != events.Running })
}

// Expire rejects the executions whose time to be approved and started has passed.
func (s *State) Expire(now time.Time) {
	s.finishAll(now, events.System, events.Finished{Status: events.Rejected, Reason: "it was not approved and started in time: ask again"},
		func(x *events.Execution) bool { return x.Status != events.Running && expired(x, now) })
}

func expired(x *events.Execution, now time.Time) bool {
	return x.Requested.Approval != nil && now.After(x.Requested.Approval.Expires)
}

func (s *State) finishAll(now time.Time, actor string, end events.Finished, match func(*events.Execution) bool) {
	for _, x := range s.inOrder(match) {
		if !x.Status.Final() { // Ending one can end another.
			s.finish(now, actor, x, new(end))
		}
	}
}

// finish also settles what depended on the execution, in the same commit. So a need that is no
// longer open has always succeeded.
func (s *State) finish(now time.Time, actor string, x *events.Execution, end *events.Finished) {
	s.record(now, actor, x.ID, end)
	needs := func(id string) func(*events.Execution) bool {
		return func(other *events.Execution) bool { return slices.Contains(other.Requested.Needs, id) }
	}
	if x.Requested.For != "" && end.Status != events.Succeeded {
		reason := fmt.Sprintf("it needs %s@%s, and installing that ended as %s: see the output of execution %s",
			x.Requested.Task, x.Requested.Version, end.Status, x.ID)
		if x.Started == nil && end.Status == events.Errored {
			reason = end.Reason // It only waited for the install that is to blame.
		}
		s.finishAll(now, events.System, events.Finished{Status: events.Errored, Reason: reason}, needs(x.ID))
	}
	for _, id := range x.Requested.Needs {
		if end.Status == events.Cancelled && len(s.inOrder(needs(id))) == 0 {
			s.Cancel(now, actor, id)
		}
	}
}
