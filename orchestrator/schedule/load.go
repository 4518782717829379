package schedule

import (
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Load describes the open executions of some projects, and the workers that serve those projects.
// It tells nothing of other projects. With none given, it covers all.
func (s *State) Load(now time.Time, projects []string) wire.Load {
	var load wire.Load
	busy := map[string]int{} // by the worker's instance
	for _, x := range s.open {
		if projects != nil && !slices.Contains(projects, x.Requested.Project) {
			continue
		}
		switch x.Status {
		case events.AwaitingApproval:
			load.Awaiting++
		case events.Queued:
			load.Queued++
			load.OldestWaitMS = max(load.OldestWaitMS, now.Sub(x.QueuedAt()).Milliseconds())
		case events.Running:
			load.Running++
			if takesSlot(x.Requested) {
				busy[x.Started.Instance]++
			}
		}
	}
	load.Workers = []wire.WorkerInfo{}
	for _, w := range s.liveWorkers(now) {
		if projects == nil || slices.ContainsFunc(projects, w.serves) {
			load.Workers = append(load.Workers, wire.WorkerInfo{Name: w.name, Slots: w.claim.Slots, Busy: busy[w.instance], Sandbox: w.claim.Sandbox, Pool: w.claim.Pool})
		}
	}
	slices.SortFunc(load.Workers, func(a, b wire.WorkerInfo) int { return strings.Compare(a.Name, b.Name) })
	return load
}
