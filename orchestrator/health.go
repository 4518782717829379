package orchestrator

import (
	"context"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// health gathers what is wrong now. Each part says how it stands when it is asked, so nothing has
// to be cleared. With projects given, it tells nothing of others. The caller must not hold the lock.
func (o *Orchestrator) health(projects []string) wire.Health {
	problems := append([]wire.Problem{}, o.Store.Problems()...)
	problems = append(problems, o.duties.problems()...)
	problems = append(problems, o.workerProblems(projects)...)
	if o.Clustered {
		problems = append(problems, o.Cluster.Problems()...)
	}
	return wire.Health{Problems: problems}
}

// accepting fails if a command would be refused, and otherwise returns the lesser problems.
func (o *Orchestrator) accepting(context.Context, caller, wire.None) (wire.Health, error) {
	health := o.health(nil)
	if outage := health.Outage(); outage != nil {
		return health, outage
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state.Paused() {
		return health, wire.Errorf(wire.Conflict, "runclerk is draining")
	}
	return health, nil
}

// hopeless returns an error if damage keeps an open execution from ever ending.
func (o *Orchestrator) hopeless(p progress) error {
	damage := o.Store.Damage()
	finishing := p.Status == events.Running && o.Store.Fault == nil
	if damage == nil || finishing || o.Clustered && o.Store.Fault == nil { // Another node takes over.
		return nil
	}
	return damage
}
