package approvals

import (
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// A baseReview is the latest approval in a project for which a person was shown the code.
type baseReview struct {
	events.Event
	*events.Reviewed
}

// Bases holds each project's base. The decision lock guards it.
type Bases struct{ byProject map[string]baseReview }

// NewBases returns the bases in a core's log, and keeps them in step with it.
func NewBases(c *core.Core) *Bases {
	b := &Bases{byProject: map[string]baseReview{}}
	c.Attach(b)
	return b
}

// Apply takes note of an event. Whoever withdraws trust doubts what went before, so the base goes too.
func (b *Bases) Apply(e events.Event) {
	switch data := e.Data.(type) {
	case *events.Reviewed:
		b.byProject[e.Subject] = baseReview{e, data}
	case *events.Untrusted:
		delete(b.byProject, e.Subject)
	}
}

// Pinned returns the snapshots of a project's base, which must be kept however old they are.
func (b *Bases) Pinned(project string) []string {
	if base, ok := b.byProject[project]; ok {
		return []string{base.Snapshot, base.Shown}
	}
	return nil
}
