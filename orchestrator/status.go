package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func (o *Orchestrator) hello(context.Context, caller, wire.None) (wire.Hello, error) {
	return o.Hello, nil
}

func (o *Orchestrator) stop(_ context.Context, _ caller, stop wire.Stop) (bool, error) {
	return o.Stop(stop), nil
}

func (o *Orchestrator) status(ctx context.Context, _ caller, _ wire.None) (wire.Status, error) {
	log, err := o.Store.Journal.State(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	out, err := o.Store.Output.State(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	status := wire.Status{
		Hello: o.Hello, Home: string(o.Store.Dir), StartedAt: o.startedAt, Log: o.Store.History.Position().Head,
		LogBytes: log.Bytes, OutputBytes: out.Bytes, OutputBudget: o.OutputBudget, Fault: o.Store.Fault,
	}
	if err := o.Store.Room(store.Command); err != nil && status.Fault == nil {
		status.Fault = wire.AsError(err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	counts := o.state.Count()
	status.Awaiting, status.Queued, status.Running = counts[events.AwaitingApproval], counts[events.Queued], counts[events.Running]
	status.Workers = o.state.Workers(time.Now())
	return status, nil
}
