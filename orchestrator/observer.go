package orchestrator

import (
	"github.com/runclerk/runclerk/orchestrator/admission"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/leases"
)

// An Observer is told what an orchestrator does, as it does it. It is never told what was read
// back from the log, so nothing is told twice: not after a restart, nor by another node.
// Its methods must be quick, and must not call the orchestrator.
type Observer interface {
	core.Observer
	leases.Observer
	admission.Observer
}
