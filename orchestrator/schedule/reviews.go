package schedule

import "github.com/runclerk/runclerk/events"

// A Base is the latest approval in a project for which a person was shown the code.
type Base struct {
	events.Event
	*events.Reviewed
}

// applyReview keeps each project's base. Whoever withdraws trust doubts what went before, so the base goes too.
func (s *State) applyReview(e events.Event) {
	switch data := e.Data.(type) {
	case *events.Reviewed:
		s.bases[e.Subject] = Base{e, data}
	case *events.Untrusted:
		delete(s.bases, e.Subject)
	}
}

// Base returns a project's base, if it has one.
func (s *State) Base(project string) (Base, bool) {
	base, ok := s.bases[project]
	return base, ok
}
