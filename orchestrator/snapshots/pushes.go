package snapshots

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// pushes holds what was last pushed under each project's name.
type pushes map[string]*events.Pushed

func (p pushes) Apply(e events.Event) {
	if pushed, ok := e.Data.(*events.Pushed); ok {
		p[e.Subject] = pushed
	}
}

// RecordPush makes a source that [Service.Locate] returned the one that its project's name stands for.
// trusted says whether its config is trusted.
func (svc *Service) RecordPush(c access.Caller, source wire.Source, trusted bool) error {
	return svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		// A project that is trusted with other config may well be another repository's.
		if trusted || !svc.Trusts.Any(source.Project) {
			if err := svc.ClaimName(s, now, c.Actor, source); err != nil {
				return err
			}
		}
		return s.Record(now, c.Actor, source.Project, &events.Pushed{Snapshot: source.Snapshot, Git: source.Git, Unsent: source.Unsent})
	})
}

// usePushed fills in a source that names no snapshot with the one that was last pushed.
func (svc *Service) usePushed(c access.Caller, s *wire.Source) (err error) {
	svc.Core.Read(func(core.Reader) { err = svc.pushes.fillIn(c, s) })
	return err
}

func (p pushes) fillIn(c access.Caller, s *wire.Source) error {
	visible := slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(name string) bool { return !c.Sees(name) })
	if !s.Named() && len(visible) == 1 {
		s.Project = visible[0]
	}
	if !slices.Contains(visible, s.Project) {
		what := "name a project"
		if s.Named() {
			what = "nothing has been pushed as " + display.Clip(s.Project, 100)
		}
		return wire.Errorf(wire.NoProject, "%s; those that %s can use: %s. `runclerk push` in a checkout adds one",
			what, c.Actor, cmp.Or(display.Clip(strings.Join(visible, ", "), 1000), "none"))
	}
	pushed := p[s.Project]
	s.Snapshot, s.Git, s.Unsent, s.Dir = pushed.Snapshot, pushed.Git, pushed.Unsent, ""
	return nil
}
