package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
)

func (o *Orchestrator) hello(_ context.Context, c access.Caller, greeting wire.Greeting) (wire.Hello, error) {
	hello := o.Hello
	if greeting.Protocol == 0 && c.Local() {
		// Told of another protocol, it would give up here and advise `runclerk stop`, which cannot
		// help it. So it goes on to its request, whose refusal has the right step.
		hello.Build.Protocol = 1
	}
	hello.AgeMS = time.Since(o.core.Began()).Milliseconds()
	hello.You = wire.Identity{Name: c.Actor, Role: c.Role, Projects: c.Projects}
	return hello, nil
}

func (o *Orchestrator) stop(_ context.Context, _ access.Caller, stop wire.Stop) (bool, error) {
	if o.Clustered && !stop.WhenIdle {
		return false, wire.Errorf(wire.InvalidRequest, "this is a cluster: stop a node by sending its process SIGTERM")
	}
	return o.Stop(stop), nil
}

// Status is for this process's own metrics.
func (o *Orchestrator) Status(ctx context.Context) (wire.Status, error) {
	return o.status(ctx, access.Caller{Principal: wire.Local}, wire.None{})
}

func (o *Orchestrator) status(ctx context.Context, c access.Caller, _ wire.None) (wire.Status, error) {
	status := wire.Status{
		Home: string(o.Store.Dir), StartedAt: o.core.Began(), Log: o.Store.History.Position().Head, OutputBudget: o.OutputBudget,
		Unindexed:       o.Store.History.Pending(),
		CheckpointAgeMS: o.auditing.CheckpointAge().Milliseconds(),
	}
	if o.health(c.Projects).Outage() != nil { // The streams may not answer then, and the problem must still be told.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	err := o.addSizes(ctx, c, &status)
	status.Health = o.health(c.Projects) // It may by now say why that failed.
	status.Fault = status.Outage()
	if err != nil && status.Fault == nil {
		return status, err
	}
	status.Hello, _ = o.hello(ctx, c, wire.Greet())
	if !c.Local() {
		status.Home = ""
	}
	o.core.Read(func(r core.Reader) { status.Load = r.Load(time.Now(), c.Projects) })
	return status, nil
}

func (o *Orchestrator) addSizes(ctx context.Context, c access.Caller, status *wire.Status) (err error) {
	sizes := map[wire.StreamName]*uint64{
		wire.LogStream: &status.LogBytes, wire.TextStream: &status.LogBytes, // The texts are kept for as long as the log.
		wire.OutputStream: &status.OutputBytes, wire.BlobStream: &status.SnapshotBytes,
	}
	for name, size := range sizes {
		state, err := o.Store.Stream(name).State(ctx)
		if err != nil {
			return err
		}
		*size += state.Bytes
	}
	status.SnapshotUsage, err = o.snapshots.Usage(ctx, c)
	return err
}
