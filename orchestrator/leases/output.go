package leases

import (
	"context"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Output stores the next frame of a running execution. A frame sent twice is stored once.
func (svc *Service) Output(ctx context.Context, c access.Caller, data wire.Bytes) (none wire.None, err error) {
	f, err := frame.Parse(data)
	if err != nil {
		return none, wire.Errorf(wire.InvalidRequest, "%v", err)
	}
	id := f.ID()
	extent, owned := svc.Core.OutputExtent(c.Principal, id)
	switch {
	case !owned:
		return none, wire.Errorf(wire.Conflict, "execution %.26q is not running on this worker", f.ID())
	case f.End() == extent.Size:
		return none, nil
	case f.Start() != extent.Size:
		return none, wire.Errorf(wire.Conflict, "the frame does not continue the output of %s", f.ID())
	}
	if err := svc.Store.Room(store.Output); err != nil {
		return none, err
	}
	seq, err := svc.Store.Output.Append(ctx, extent.Lane, f)
	if err != nil && (svc.Clustered || !wire.Is(err, wire.StoreFull)) {
		return none, wire.Errorf(wire.Unavailable, "%v", err)
	} else if err != nil {
		return none, err
	}
	start, end := f.Start(), f.End()
	grew := svc.Core.GrowOutput(id, seq, start, end)
	if grew {
		svc.Observer.Stored(end[frame.Stdout] + end[frame.Stderr] - start[frame.Stdout] - start[frame.Stderr])
	}
	return none, nil
}
