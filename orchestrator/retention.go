package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// maxGaps bounds the frames that are removed from between others. JetStream keeps track of each,
// and a restore writes a stand-in for each. Past it the oldest output goes, whoever it belongs to.
const maxGaps = 1 << 20

// retention keeps stored output within its budget. It removes the oldest output of the actors who
// have most, so that a flood from one does not push out the others'.
type retention struct {
	*Orchestrator
	checked uint64 // the last frame when the store was last found within budget
	// reached is the most output that has been found to fit on the disk. When other files fill the
	// disk, output stops growing, and is not given up to them.
	reached    uint64
	tally      output.Tally
	unfinished bool // a trim is in the log, and its frames may still be there
}

func (r *retention) runOnce(ctx context.Context) error {
	last := r.Store.Output.Last()
	if last == r.checked {
		return nil
	}
	state, err := r.Store.Output.State(ctx)
	if err != nil {
		return err
	}
	groups, err := r.Store.Output.Groups(ctx)
	if err != nil {
		return err
	}
	budget := r.OutputBudget
	hasRemoteOutput := len(groups) > 1 || groups[0] == nil
	if hasRemoteOutput {
		share := uint64(disk.Share(string(r.Store.Dir), int64(state.Bytes)))
		budget = min(budget, max(share, r.reached, r.Store.Output.BytesAtStart()))
	}
	if state.Bytes <= budget {
		r.checked, r.reached = last, max(r.reached, state.Bytes)
		return nil
	}
	// Going a tenth below the budget makes a removal, and so its event, rare.
	excess := state.Bytes - budget/10*9
	if len(groups) > 1 && state.NumDeleted < maxGaps {
		r.tally.Store, r.tally.Grain = r.Store.Output, budget>>12
		return r.trimLargest(ctx, excess)
	}
	return r.removeOldest(ctx, excess)
}

func (r *retention) removeOldest(ctx context.Context, bytes uint64) error {
	before, err := r.Store.Output.Cut(ctx, bytes)
	if err != nil {
		return err
	}
	if err := r.record(&events.OutputRemoved{Before: before}); err != nil {
		return err
	}
	return r.Store.Output.Remove(ctx, before)
}

// trimLargest finishes a trim that has failed before it gives up any more.
func (r *retention) trimLargest(ctx context.Context, bytes uint64) error {
	if !r.unfinished {
		trims, err := r.tally.Plan(ctx, bytes)
		if err != nil {
			return err
		}
		for _, trim := range trims {
			if err := r.record(&trim); err != nil {
				return err
			}
			r.Store.Output.Trimmed(trim)
			r.unfinished = true
		}
	}
	err := r.Store.Output.Trim(ctx)
	r.unfinished = err != nil
	return err
}

func (r *retention) record(removal events.Data) error {
	return r.core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return s.Record(now, events.System, "", removal) })
}
