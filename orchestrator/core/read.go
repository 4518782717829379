package core

import (
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// A Reader answers questions about the schedule and the open executions, and cannot change either.
// It may be used only until the function that was given it returns.
type Reader struct {
	schedule.Reader
	live map[string]*live
}

// Read calls read with the decision lock held, which excludes other readers too. So a part may also read and
// write there the state that it keeps under that lock. read must not block, or call anything that takes the lock.
func (c *Core) Read(read func(Reader)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read(Reader{c.state, c.live})
}

// IsOpen reports whether an execution has been admitted, and has no durable final status yet.
func (r Reader) IsOpen(id string) bool { return r.live[id] != nil }

// Running returns the executions whose start is durable and whose end is not, in no order.
func (r Reader) Running() (running []events.Execution) {
	for _, l := range r.live {
		if l.Status == events.Running {
			running = append(running, l.Execution)
		}
	}
	return running
}

// Unstarted returns the executions that are queued or await approval, in no order.
func (r Reader) Unstarted() (unstarted []events.Execution) {
	for _, l := range r.live {
		if l.Status == events.Queued || l.Status == events.AwaitingApproval {
			unstarted = append(unstarted, l.Execution)
		}
	}
	return unstarted
}

// RunningOn returns an execution, if it is running on one of a principal's workers.
func (r Reader) RunningOn(principal, id string) (events.Execution, bool) {
	if l := r.live[id]; l != nil && l.runsOn(principal) {
		return l.Execution, true
	}
	return events.Execution{}, false
}

func (l *live) runsOn(principal string) bool {
	return l.Status == events.Running && strings.HasPrefix(l.Started.Instance, wire.Instance(principal, ""))
}
