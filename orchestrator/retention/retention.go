// Package retention keeps stored output within its budget. It removes the oldest output of the actors who
// have most, so that a flood from one does not push out the others'.
//
// It removes nothing before the log says so, and never an event.
package retention

import (
	"context"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// maxGaps bounds the frames that are removed from between others. JetStream keeps track of each,
// and a restore writes a stand-in for each. Past it the oldest output goes, whoever it belongs to.
const maxGaps = 1 << 20

// A Log makes an event durable.
type Log interface {
	Record(kind store.Write, actor, subject string, data events.Data) error
}

// A Trimmer keeps stored output within a budget. It is not safe for concurrent use.
type Trimmer struct {
	Log    Log
	Store  *store.Store
	Budget uint64 // bytes

	checked uint64 // the last frame when the store was last found within budget
	// reached is the most output that has been found to fit on the disk. When other files fill the
	// disk, output stops growing, and is not given up to them.
	reached    uint64
	tally      output.Tally
	unfinished bool // a trim is in the log, and its frames may still be there
}

// RunOnce removes output if there is more than the budget allows.
func (t *Trimmer) RunOnce(ctx context.Context) error {
	last := t.Store.Output.Last()
	if last == t.checked {
		return nil
	}
	state, err := t.Store.Output.State(ctx)
	if err != nil {
		return err
	}
	groups, err := t.Store.Output.Groups(ctx)
	if err != nil {
		return err
	}
	budget := t.Budget
	hasRemoteOutput := len(groups) > 1 || groups[0] == nil
	if hasRemoteOutput {
		share := uint64(disk.Share(string(t.Store.Dir), int64(state.Bytes)))
		budget = min(budget, max(share, t.reached, t.Store.Output.BytesAtStart()))
	}
	if state.Bytes <= budget {
		t.checked, t.reached = last, max(t.reached, state.Bytes)
		return nil
	}
	// Going a tenth below the budget makes a removal, and so its event, rare.
	excess := state.Bytes - budget/10*9
	if len(groups) > 1 && state.NumDeleted < maxGaps {
		t.tally.Store, t.tally.Grain = t.Store.Output, budget>>12
		return t.trimLargest(ctx, excess)
	}
	return t.removeOldest(ctx, excess)
}

func (t *Trimmer) removeOldest(ctx context.Context, bytes uint64) error {
	before, err := t.Store.Output.Cut(ctx, bytes)
	if err != nil {
		return err
	}
	if err := t.record(&events.OutputRemoved{Before: before}); err != nil {
		return err
	}
	return t.Store.Output.Remove(ctx, before)
}

// trimLargest finishes a trim that has failed before it gives up any more.
func (t *Trimmer) trimLargest(ctx context.Context, bytes uint64) error {
	if !t.unfinished {
		trims, err := t.tally.Plan(ctx, bytes)
		if err != nil {
			return err
		}
		for _, trim := range trims {
			if err := t.record(&trim); err != nil {
				return err
			}
			t.Store.Output.Trimmed(trim)
			t.unfinished = true
		}
	}
	err := t.Store.Output.Trim(ctx)
	t.unfinished = err != nil
	return err
}

func (t *Trimmer) record(removal events.Data) error {
	return t.Log.Record(store.Outcome, events.System, "", removal)
}
