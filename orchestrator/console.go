package orchestrator

import (
	"context"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func (o *Orchestrator) passage(ctx context.Context, c caller, read wire.ReadPassage) (passage wire.Passage, err error) {
	p, err := o.find(ctx, c, read.ID)
	if err == nil && !p.Status.Final() {
		p, err = o.await(ctx, p.ID, milliseconds(read.WaitMS), func(now progress) bool {
			return now.extent.Size[0]+now.extent.Size[1] > read.From || now.Status != read.Status
		})
	}
	if err != nil {
		return passage, err
	}
	passage, err = o.Store.Output.Passage(ctx, p.extent, read)
	if absent := outputError(err); absent != nil {
		return passage, absent
	}
	passage.Status = p.Status
	return passage, err
}

func (o *Orchestrator) reviewWhole(ctx context.Context, c caller, source wire.Source) (wire.Review, error) {
	r, err := o.review(ctx, c, source)
	if err != nil || r.Trusted || r.Changed {
		return r, err
	}
	v, err := o.visit(ctx, c, source, false)
	if err != nil {
		return r, err
	} else if v.Digest != r.Config {
		return r, wire.Errorf(wire.Conflict, "the config of %s changed while it was being read: look again", v.Root)
	}
	for i, f := range r.Files {
		if f.Role != events.RoleData {
			r.Files[i].Diff = diff(f.Path, nil, contentOf(v.Files, f.Path))
		}
	}
	return r, nil
}
