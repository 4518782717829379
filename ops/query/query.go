// Package query reads a search of the history as a person types it, so that the CLI's flags and the
// console's address mean the same. It does no I/O, and does not know who may see what.
package query

import (
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A Query is a search as it was typed. An empty field selects everything.
type Query struct {
	Statuses             []string
	Task, Actor, Project string
	Session              string
	// Each of these is an age, a day, a local time or RFC 3339. A day means its start for Since,
	// and its end for the other two.
	Since, Until, At string
}

// Filter returns what the query selects. Ages count back from now, and days are those of its zone.
func (q Query) Filter(now time.Time) (f wire.Filter, err error) {
	f = wire.Filter{Task: q.Task, Actor: q.Actor, Project: q.Project, Session: q.Session}
	for _, name := range q.Statuses {
		status := events.Status(name)
		if !slices.Contains(events.Statuses(), status) {
			return f, wire.Errorf(wire.InvalidRequest, "%.40q is not a status: the statuses are %v", name, events.Statuses())
		}
		f.Statuses = append(f.Statuses, status)
	}
	f.Since, _, err = parseTime(q.Since, now)
	if err != nil {
		return f, err
	}
	_, f.Until, err = parseTime(q.Until, now)
	if err != nil {
		return f, err
	}
	_, f.At, err = parseTime(q.At, now)
	return f, err
}
