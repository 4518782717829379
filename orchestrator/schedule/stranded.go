package schedule

import (
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// Troubled returns an error for each connected worker of some projects that can begin no work.
// With no projects given, it covers all.
func (s *State) Troubled(now time.Time, projects []string) (errs []error) {
	for _, w := range s.liveWorkers(now) {
		if w.claim.Trouble != "" && (projects == nil || slices.ContainsFunc(projects, w.serves)) {
			errs = append(errs, wire.Errorf(wire.StoreFull, "the worker %s takes no work, since %s", w.name, display.Clip(w.claim.Trouble, 500)))
		}
	}
	return errs
}

// Stranded returns an error for each kind of worker that queued executions of some projects need,
// and that is not connected. With no projects given, it covers all.
func (s *State) Stranded(now time.Time, projects []string) (errs []error) {
	counts := map[string]int{} // by the command that starts such a worker
	for id := range s.queuedAt {
		req := s.open[id].Requested
		if (projects == nil || slices.Contains(projects, req.Project)) && s.Stuck(now, id) {
			counts[workerCommand(req)]++
		}
	}
	for _, command := range slices.Sorted(maps.Keys(counts)) {
		errs = append(errs, wire.Errorf(wire.NoWorker, "no connected worker can take %d of the queued executions: start one as `%s`, with a token for their project, or cancel them",
			counts[command], command))
	}
	return errs
}
