package orchestrator

import (
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// An Observer is told what an orchestrator does, as it does it. It is never told what was read
// back from the log, so nothing is told twice: not after a restart, nor by another node.
// Its methods must be quick, and must not call the orchestrator.
type Observer interface {
	// Changed is called for each durable event about an execution, with how that now stands.
	Changed(events.Event, events.Execution)
	Appended(took time.Duration)
	Refused(wire.Code)
	Stored(outputBytes int64)
}
