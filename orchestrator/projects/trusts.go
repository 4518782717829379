package projects

import (
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// A trust is one config that a person accepted, and has not withdrawn.
type trust struct {
	seq uint64
	*events.Trusted
}

// Trusts holds each project's trusted configs. The decision lock guards it.
type Trusts struct {
	byProject map[string][]trust // oldest first
}

// NewTrusts returns the trust in a core's log, and keeps it in step. The core then admits only what it trusts.
func NewTrusts(c *core.Core) *Trusts {
	ts := &Trusts{byProject: map[string][]trust{}}
	c.Attach(ts)
	c.SetTrust(ts)
	return ts
}

// Apply takes note of an event.
func (ts *Trusts) Apply(e events.Event) {
	switch data := e.Data.(type) {
	case *events.Trusted:
		ts.byProject[e.Subject] = append(ts.byProject[e.Subject], trust{e.Seq, data})
	case *events.Untrusted:
		delete(ts.byProject, e.Subject)
	}
}

// Stands reports whether the event of a seq trusted a project, and that has not been withdrawn.
func (ts *Trusts) Stands(project string, seq uint64) bool {
	return slices.ContainsFunc(ts.byProject[project], func(t trust) bool { return t.seq == seq })
}

// Any reports whether any config of a project is trusted.
func (ts *Trusts) Any(project string) bool { return len(ts.byProject[project]) > 0 }

// Pinned returns the snapshot of a project's latest trust, which must be kept however old it is.
func (ts *Trusts) Pinned(project string) []string {
	if trusts := ts.byProject[project]; len(trusts) > 0 {
		return []string{trusts[len(trusts)-1].Snapshot}
	}
	return nil
}
