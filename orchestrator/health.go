package orchestrator

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// health gathers what is wrong now. Each part says how it stands when it is asked, so nothing has
// to be cleared. With projects given, it tells nothing of others. The caller must not hold the decision lock.
func (o *Orchestrator) health(projects []string) wire.Health {
	problems := append([]wire.Problem{}, o.Store.Problems()...)
	problems = append(problems, o.duties.problems()...)
	problems = append(problems, o.leases.Problems(projects)...)
	if o.Clustered {
		problems = append(problems, o.Cluster.Problems()...)
	}
	return wire.Health{Problems: problems}
}

// accepting fails if a command would be refused, and otherwise returns the lesser problems.
func (o *Orchestrator) accepting(context.Context, access.Caller, wire.None) (wire.Health, error) {
	health := o.health(nil)
	if outage := health.Outage(); outage != nil {
		return health, outage
	}
	var paused bool
	o.core.Read(func(r core.Reader) { paused = r.Paused() })
	if paused {
		return health, wire.Errorf(wire.Conflict, "runclerk is draining")
	}
	return health, nil
}
