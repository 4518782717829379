package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// retention keeps stored output within its budget by removing the oldest.
type retention struct {
	*Orchestrator
	checked uint64 // the last frame when the store was last found within budget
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
	if state.Bytes > r.OutputBudget {
		// Going a tenth below the budget makes a removal, and so its event, rare.
		before, err := r.Store.Output.Cut(ctx, state.Bytes-r.OutputBudget/10*9)
		if err != nil {
			return err
		}
		err = r.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
			return s.Record(now, events.System, "", &events.OutputRemoved{Before: before})
		})
		if err == nil {
			err = r.Store.Output.Remove(ctx, before)
		}
		return err
	}
	r.checked = last
	return nil
}
