package journal

import (
	"context"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// Damage is a break that a read has found, and whose cause must be in the log itself.
type Damage struct {
	*events.Break
	// Missing is the batch that cannot be read, or zero if it can and the chain does not hold.
	Missing uint64
}

// unreadable is the reason given for a missing batch. JetStream reports a message with a wrong checksum as missing.
const unreadable = "the store cannot read it"

// OnDamage sets the function to call when a read finds damage. The read returns that function's result instead of the
// break. Call OnDamage before any read.
func (j *Journal) OnDamage(report func(Damage) error) { j.report = report }

// Batch returns the stored lines of a batch that is known to have been written. If that is
// missing, the error is an [*events.Break].
func (j *Journal) Batch(ctx context.Context, batch uint64) ([][]byte, error) {
	lines, err := j.Lines(ctx, batch)
	if err != nil || len(lines) > 0 {
		return lines, err
	}
	return nil, j.ReportMissing(ctx, batch)
}

// Window returns the first batches past after, up to last, as they are stored. It skips missing batches, so that the
// rest can be saved. It reports one as damage if its number is at most written.
func (j *Journal) Window(ctx context.Context, after, last, written uint64) ([]stream.Message, error) {
	window, err := j.stream.Window(ctx, stream.All, after, last)
	if err != nil {
		return nil, err
	}
	unbroken := 0
	for unbroken < len(window) && window[unbroken].Sequence == after+1+uint64(unbroken) {
		unbroken++
	}
	reached := after + uint64(unbroken)
	if hole := len(window) == 0 || unbroken < len(window); hole && reached < min(last, written) {
		_ = j.ReportMissing(ctx, reached+1) // The reader finds the hole for itself.
	}
	return window, nil
}

// ReportMissing reports the run of missing batches that includes batch, and returns the error for it. It reads the
// batch before that run to learn the first lost event.
func (j *Journal) ReportMissing(ctx context.Context, batch uint64) error {
	state, err := j.State(ctx)
	if err != nil {
		return err
	}
	at := &events.Break{Seq: 1, Reason: unreadable}
	for batch = min(batch, state.Last+1); batch > 1; batch-- {
		lines, err := j.Lines(ctx, batch-1)
		if err != nil {
			return err
		}
		if len(lines) == 0 {
			continue
		}
		if env, err := events.ParseEnvelope(lines[len(lines)-1]); err == nil {
			at.Seq = env.Seq + 1
			break
		}
	}
	return j.report(Damage{at, batch})
}

// Check reads the log from its start up to a batch. The error is an [*events.Break] if it is damaged.
func (j *Journal) Check(ctx context.Context, last uint64) error {
	for _, err := range j.Read(ctx, Position{}, last) {
		if err != nil {
			return err
		}
	}
	return nil
}
