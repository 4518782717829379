package orchestrator

import (
	"context"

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
