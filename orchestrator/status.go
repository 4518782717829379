package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
)

func (o *Orchestrator) hello(_ context.Context, c caller, _ wire.None) (wire.Hello, error) {
	hello := o.Hello
	hello.AgeMS = time.Since(o.startedAt).Milliseconds()
	hello.You = wire.Identity{Name: c.actor, Role: c.role, Projects: c.projects}
	return hello, nil
}

func (o *Orchestrator) stop(_ context.Context, _ caller, stop wire.Stop) (bool, error) {
	if o.Clustered && !stop.WhenIdle {
		return false, wire.Errorf(wire.InvalidRequest, "this is a cluster: stop a node by sending its process SIGTERM")
	}
	return o.Stop(stop), nil
}

// Status is for this process's own metrics.
func (o *Orchestrator) Status(ctx context.Context) (wire.Status, error) {
	return o.status(ctx, caller{principal: wire.Local}, wire.None{})
}

func (o *Orchestrator) status(ctx context.Context, c caller, _ wire.None) (wire.Status, error) {
	log, err := o.Store.Journal.State(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	out, err := o.Store.Output.State(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	blobs, err := o.Store.Blobs.Stream().State(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	status := wire.Status{
		SnapshotBytes: blobs.Bytes, Unindexed: o.Store.History.Pending(),
		CheckpointAgeMS: time.Since(time.Unix(0, o.checkpoints.current.Load())).Milliseconds(),
		Hello:           o.Hello, Home: string(o.Store.Dir), StartedAt: o.startedAt, Log: o.Store.History.Position().Head,
		LogBytes: log.Bytes, OutputBytes: out.Bytes, OutputBudget: o.OutputBudget, Health: o.health(c.projects),
	}
	status.Fault = status.Outage()
	if status.SnapshotUsage, err = o.snapshotUsage(ctx, c); err != nil {
		return status, err
	}
	if status.Hello, _ = o.hello(ctx, c, wire.None{}); !c.local() {
		status.Home = ""
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	status.Load = o.state.Load(time.Now(), c.projects)
	return status, nil
}
