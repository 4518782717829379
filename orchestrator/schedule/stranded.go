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

// Unserved returns an error for each of some projects that no connected worker takes work for.
// With no projects given, it returns one if no worker takes any.
func (s *State) Unserved(now time.Time, projects []string) (errs []error) {
	if s.Paused() { // The server's own worker leaves first.
		return nil
	}
	workers := slices.DeleteFunc(s.liveWorkers(now), func(w *worker) bool { return w.claim.Slots == 0 })
	if len(workers) == 0 {
		return []error{wire.Errorf(wire.NoWorker, "no connected worker takes tasks, so none can run: start one with `runclerk worker`")}
	}
	for _, project := range projects {
		if !slices.ContainsFunc(workers, func(w *worker) bool { return w.serves(project) }) {
			errs = append(errs, wire.Errorf(wire.NoWorker, "no connected worker takes tasks of %s: start one with `runclerk worker`, and a token for that project", project))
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
