package schedule

import (
	"fmt"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Installing says which tool a running execution waits for its worker to install, if any.
func (s *State) Installing(id string) string {
	if x := s.open[id]; x != nil && x.Status == events.Running {
		for _, other := range s.workers[x.Started.Instance].running {
			if r := other.Requested; r.For == id {
				return fmt.Sprintf("its worker is installing %s@%s first, as execution %s", r.Task, r.Version, other.ID)
			}
		}
	}
	return ""
}

// StartInstall records an install that a running execution has found it needs, and starts it on the
// same worker, in the slot that the execution holds meanwhile.
func (s *State) StartInstall(now time.Time, instance, id string, install *events.Requested, outputAfter uint64) error {
	x := s.open[install.For]
	if x == nil || x.Status != events.Running || x.Started.Instance != instance || s.open[id] != nil {
		return wire.Errorf(wire.Conflict, "execution %s is not running on this worker", install.For)
	}
	s.record(now, x.Actor, id, install)
	s.start(now, s.open[id], s.workers[instance], outputAfter)
	return nil
}
