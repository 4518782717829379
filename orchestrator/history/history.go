// Package history is the read model: a SQLite index of the log. It is disposable, and rebuilds
// itself when it is missing or damaged. Damage changes no answer: every page is checked as it is read,
// and a query that meets a bad one is asked again of a rebuilt file. It must never write the log, nor
// hold anything that the log does not.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history/checkedfs"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// flushInterval is how long changes gather before they are written, unless someone reads first.
const flushInterval = 250 * time.Millisecond

// History follows the log off the hot path, yet every query sees all that [History.Apply] was given.
type History struct {
	path     string
	journal  *journal.Journal
	progress Progress
	wake     chan struct{}
	read     atomic.Uint64 // how many batches catchUp has written

	// Lock in this order: using, writing, mu.
	using   sync.RWMutex // held for reading by whoever uses db, for writing to replace it
	db      *database
	unbuilt bool // db is closed, as after a rebuild that failed
	closed  bool // for good
	writing sync.Mutex

	mu     sync.Mutex
	fold   *fold
	lastID string // no stored id sorts after it
	// broken is set if a rebuild finds damage in a log that seemed intact. The file then ends before the fold begins,
	// so nothing more may be written to it.
	broken error
	// failure is why the latest write or rebuild failed, if it did.
	failure    error
	rebuilding bool
}

// Progress is told how many batches of the log have been read, of how many.
type Progress func(done, total uint64)

// Open returns the history at path, brought up to the journal's batch numbered last. If the log
// is broken, it returns the history up to the break together with an [*events.Break].
func Open(ctx context.Context, path string, j *journal.Journal, last uint64, progress Progress) (*History, error) {
	h := &History{path: path, journal: j, progress: progress, wake: make(chan struct{}, 1)}
	var err error
	h.db, h.fold, err = h.resume(ctx, last)
	if damaged(err) {
		slog.Warn("rebuilding the read model", "cause", err)
		if err := checkedfs.Remove(path); err != nil {
			return nil, fmt.Errorf("opening %s: %w", path, err)
		}
		h.db, h.fold, err = h.resume(ctx, last)
	}
	if h.db == nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return h, errors.Join(err, h.use(ctx, func(db *database) error {
		return db.QueryRowContext(ctx, "SELECT coalesce(max(id), '') FROM executions").Scan(&h.lastID)
	}))
}

// Close writes what is pending and closes the file.
func (h *History) Close() (err error) {
	h.using.Lock()
	defer h.using.Unlock()
	h.closed = true
	if h.unbuilt {
		return nil
	}
	h.unbuilt = true
	err = errors.Join(h.flush(context.Background(), h.db), h.db.Close())
	if errors.Is(err, checkedfs.ErrDamaged) { // The last checkpoint may have stopped half way.
		slog.Warn("deleting the read model, to be rebuilt at the next start", "cause", err)
		return checkedfs.Remove(h.path)
	}
	return err
}

// Position returns the end of the last batch applied.
func (h *History) Position() journal.Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fold.Position
}

// Frames returns the highest number of an output frame that the log refers to.
func (h *History) Frames() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fold.Frames
}

// Apply takes the next durable batch. It touches only memory.
func (h *History) Apply(batch journal.Batch) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.signal()
	return h.fold.apply(batch)
}

func (h *History) signal() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// Run writes changes in the background until ctx ends, or until the log turns out to be damaged.
func (h *History) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-h.wake:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(flushInterval):
		}
		if err := h.query(ctx, func(*database) error { return nil }); wire.Is(err, wire.StoreDamaged) {
			return err
		}
	}
}

// flush writes the changes. After a failure they stay in memory, and the next write has them too.
func (h *History) flush(ctx context.Context, db *database) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	c, broken := h.fold.changes(), h.broken
	h.mu.Unlock()
	if broken != nil || len(c.rows)+len(c.notices) == 0 {
		return broken
	}
	if err := c.encode(); err != nil {
		return err
	}
	// One caller's cancellation must not undo a write that others wait for.
	err := db.explain(db.write(context.WithoutCancel(ctx), c))
	h.noteWrite(err)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fold.written(c)
	for i := range c.rows {
		h.lastID = max(h.lastID, c.rows[i].ID)
	}
	return nil
}

// query runs read on a database that has every change so far.
func (h *History) query(ctx context.Context, read func(*database) error) error {
	return h.use(ctx, func(db *database) error {
		if err := h.flush(ctx, db); err != nil {
			return err
		}
		return read(db)
	})
}

// use runs f, and if the file turns out to be damaged, runs it again on a rebuilt one.
func (h *History) use(ctx context.Context, f func(*database) error) error {
	try := func() (*database, error) {
		h.using.RLock()
		defer h.using.RUnlock()
		if h.unbuilt {
			return h.db, errUnbuilt
		}
		return h.db, h.db.explain(f(h.db))
	}
	db, err := try()
	if !damaged(err) {
		return err
	}
	if !errors.Is(err, errUnbuilt) {
		slog.Warn("rebuilding the read model", "cause", err)
	}
	if err := h.replace(context.WithoutCancel(ctx), db); err != nil {
		return err
	}
	_, err = try()
	return err
}
