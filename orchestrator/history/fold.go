package history

import (
	"cmp"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// A fold follows the log in memory, and hands out what has changed for writing. Most executions
// are over before the next write, and so cost the database one insert.
type fold struct {
	summary
	// entries holds the open executions, and the finished ones that are not yet written.
	entries map[string]*entry
	dirty   map[string]*entry
	notices []notice
}

// A summary is what the file says of the log as a whole.
type summary struct {
	journal.Position
	// Frames is the highest number of an output frame that the log refers to.
	Frames uint64 `json:"frames"`
	// Open and Standing count what a start must find, so that a damaged index cannot hide any of it.
	Open     int `json:"open"`
	Standing int `json:"standing"`
}

func (s *summary) count(e events.Event) {
	switch data := e.Data.(type) {
	case *events.Requested:
		s.Open++
	case *events.Started:
		s.Frames = max(s.Frames, data.After)
	case *events.Finished:
		s.Open, s.Frames = s.Open-1, max(s.Frames, data.LastFrame)
	case *events.OutputRemoved:
		s.Frames = max(s.Frames+1, data.Before) - 1
	case *events.OutputTrimmed:
		s.Frames = max(s.Frames+1, data.Before) - 1
	}
	if !e.AboutExecution() && !slices.Contains(transient, e.Data.Type()) {
		s.Standing++
	}
}

// transient lists the types of notice that no later decision depends on.
var transient = []events.Type{events.TypeRefused, events.TypeSealed}

// An entry is an execution with the batches that hold its events.
type entry struct {
	events.Execution
	batches []uint64
}

// A notice is an event that belongs to no execution.
type notice struct {
	events.Event
	line []byte
}

type changes struct {
	summary
	rows    []row
	notices []notice
}

func newFold(s summary) *fold {
	return &fold{summary: s, entries: map[string]*entry{}, dirty: map[string]*entry{}}
}

func (f *fold) apply(batch journal.Batch) error {
	for i, e := range batch.Events {
		if !e.AboutExecution() {
			f.notices = append(f.notices, notice{e, batch.Lines[i]})
			f.count(e)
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
		f.count(e)
	}
	f.Position = batch.Position
	return nil
}

func (f *fold) pending() int { return len(f.dirty) + len(f.notices) }

// changes returns what is not yet written. The fold keeps it until [fold.written].
func (f *fold) changes() changes {
	c := changes{summary: f.summary, notices: slices.Clip(f.notices), rows: make([]row, 0, len(f.dirty))}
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
