package history

import (
	"cmp"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/journal"
)

// A fold follows the log in memory, and hands out what has changed for writing. Most executions
// are over before the next write, and so cost the database one insert.
type fold struct {
	at journal.Position
	// entries holds the open executions, and the finished ones that are not yet written.
	entries map[string]*entry
	dirty   map[string]*entry
	notices []notice
}

// An entry is an execution with the batches that hold its events.
type entry struct {
	events.Execution
	batches []uint64
}

// A notice is an event that belongs to no execution.
type notice struct {
	events.Event
	batch uint64
}

type changes struct {
	at      journal.Position
	rows    []row
	notices []notice
}

func newFold(at journal.Position) *fold {
	return &fold{at: at, entries: map[string]*entry{}, dirty: map[string]*entry{}}
}

func (f *fold) apply(batch journal.Batch) error {
	for _, e := range batch.Events {
		if !e.AboutExecution() {
			f.notices = append(f.notices, notice{e, batch.Batch})
			continue
		}
		x := f.entries[e.Subject]
		if x == nil {
			x = new(entry)
		}
		if err := x.Apply(e); err != nil {
			return &events.Break{Seq: e.Seq, Reason: err.Error()}
		}
		if !slices.Contains(x.batches, batch.Batch) {
			x.batches = append(x.batches, batch.Batch)
		}
		f.entries[x.ID], f.dirty[x.ID] = x, x
	}
	f.at = batch.Position
	return nil
}

func (f *fold) pending() int { return len(f.dirty) + len(f.notices) }

// changes returns what is not yet written. The fold keeps it until [fold.written].
func (f *fold) changes() changes {
	c := changes{at: f.at, notices: slices.Clip(f.notices), rows: make([]row, 0, len(f.dirty))}
	for _, x := range f.dirty {
		c.rows = append(c.rows, row{entry: *x})
	}
	slices.SortFunc(c.rows, func(a, b row) int { return cmp.Compare(a.Seq, b.Seq) })
	return c
}

// written forgets the changes, apart from executions that have changed again.
func (f *fold) written(c changes) {
	f.notices = slices.Clone(f.notices[len(c.notices):])
	for i := range c.rows {
		r := &c.rows[i]
		if len(f.entries[r.ID].batches) == len(r.batches) {
			delete(f.dirty, r.ID)
			if r.Status.Final() {
				delete(f.entries, r.ID)
			}
		}
	}
}
