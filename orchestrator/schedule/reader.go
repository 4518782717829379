package schedule

import (
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A Reader has the methods of [State] that change nothing.
type Reader interface {
	Paused() bool
	Load(now time.Time, projects []string) wire.Load
	Pinned(project string) []string
	Attached() []string

	// What one execution waits for.
	Waiting(now time.Time, id string) string
	Stuck(now time.Time, id string) bool
	Installing(id string) string

	// Which worker to ask.
	Candidate(now time.Time, req *events.Requested) string
	Inspectors(now time.Time, source wire.Source) []Inspector
	Reconnecting(now time.Time, source wire.Source) bool

	// What is wrong with the workers.
	Troubled(now time.Time, projects []string) []error
	Unserved(now time.Time, projects []string) []error
	Stranded(now time.Time, projects []string) []error
}
