package schedule

import (
	"time"

	"github.com/runclerk/runclerk/events"
)

// Attached returns the open commands for which a process waits, in no order.
func (s *State) Attached() (ids []string) {
	for id, x := range s.open {
		if x.Requested.Attached != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// Withdraw cancels an execution unless it has started.
func (s *State) Withdraw(now time.Time, actor, id string) {
	if x := s.open[id]; x != nil && x.Status != events.Running {
		s.Cancel(now, actor, id)
	}
}

// Abandon cancels an attached command whose caller has gone.
func (s *State) Abandon(now time.Time, id string) { s.Cancel(now, events.System, id) }

// cancelReason says who cancelled an execution. The system cancels an attached one only in [State.Abandon].
func cancelReason(x *events.Execution, actor string) string {
	if actor == events.System && x.Requested.Attached != nil {
		return "the process that waited for it went away"
	}
	return actor + " cancelled it"
}
