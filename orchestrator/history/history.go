// Package history is the read model: a SQLite index of the log. It is disposable, and rebuilds
// itself when it is missing or damaged. No decision about an execution rests on its row: that says
// where the execution's events are, and those are then read from the log.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/runclerk/runclerk/events/journal"
	"github.com/runclerk/runclerk/events/wire"
)

// flushInterval is how long changes gather before they are written, unless someone reads first.
const flushInterval = 250 * time.Millisecond

// History follows the log off the hot path, yet every query sees all that [History.Apply] was given.
type History struct {
	path     string
	journal  *journal.Journal
	progress Progress
	wake     chan struct{}
	read     atomic.Uint64 // the batches that catching up has got through

	// Lock in this order: using, writing, mu.
	using   sync.RWMutex // held for reading by whoever uses db, for writing to replace it
	db      *database
	unbuilt bool // db is closed, since a rebuild failed
	writing sync.Mutex

	mu     sync.Mutex
	fold   *fold
	lastID string // no stored id sorts after it
	// broken is set once a rebuild has met damage in a log that seemed whole. The file then ends
	// before the fold begins, so nothing more may be written to it.
	broken error
}

// Progress is told how many batches of the log have been read, of how many.
type Progress func(done, total uint64)

// Open returns the history at path, brought up to the journal's batch numbered last. If the log
// is broken, it returns the history up to the break together with an [*events.Break].
func Open(ctx context.Context, path string, j *journal.Journal, last uint64, progress Progress) (*History, error) {
	h := &History{path: path, journal: j, progress: progress, wake: make(chan struct{}, 1)}
	var err error
	if h.db, h.fold, err = h.resume(ctx, last); damaged(err) {
		slog.Warn("rebuilding the read model", "cause", err)
		if err = removeDatabase(path); err == nil {
			h.db, h.fold, err = h.resume(ctx, last)
		}
	}
	if h.db == nil {
		return nil, fmt.Errorf("opening %s: %w", path, h.explain(err))
	}
	return h, errors.Join(err, h.use(ctx, func(db *database) error {
		return db.QueryRowContext(ctx, "SELECT coalesce(max(id), '') FROM executions").Scan(&h.lastID)
	}))
}

// damaged reports whether an error is the file's own fault, and so is cured by a rebuild.
func damaged(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		switch failure.Code() & 0xff {
		case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT:
			return true
		}
	}
	return errors.Is(err, errStale)
}

// Close writes what is pending and closes the file.
func (h *History) Close() (err error) {
	h.using.Lock()
	defer h.using.Unlock()
	if !h.unbuilt {
		err = h.flush(context.Background(), h.db)
	}
	return errors.Join(err, h.db.Close())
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
		// The changes stay in memory after a failure, and the next write has them too.
		if err := h.query(ctx, func(*database) error { return nil }); wire.Is(err, wire.StoreDamaged) {
			return err
		} else if err != nil && ctx.Err() == nil {
			slog.Error("writing the read model", "error", err)
		}
	}
}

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
	if err := db.write(ctx, c); err != nil {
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
			return h.db, errStale
		}
		return h.db, f(h.db)
	}
	db, err := try()
	if damaged(err) {
		slog.Warn("rebuilding the read model", "cause", err)
		if err = h.replace(context.WithoutCancel(ctx), db); err == nil {
			_, err = try()
		}
	}
	return h.explain(err)
}

func (h *History) explain(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == sqlite3.SQLITE_FULL {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full: free some space and try again", h.path)
	}
	return err
}
