package history

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history/checkedfs"
)

// rebuildRows is how many changes go into one transaction while catching up.
const rebuildRows = 2000

// Rebuild makes the file anew from the log. Events may be applied meanwhile; queries wait.
func (h *History) Rebuild(ctx context.Context) error {
	h.read.Store(0)
	return h.replace(ctx, nil)
}

// Rebuilt returns how many batches of the log the latest rebuild has read.
func (h *History) Rebuilt() uint64 { return h.read.Load() }

// replace rebuilds the database, unless someone else has already replaced the one found damaged.
func (h *History) replace(ctx context.Context, found *database) (err error) {
	h.using.Lock()
	defer h.using.Unlock()
	if h.closed {
		return wire.Errorf(wire.Unavailable, "the read model is closed: try again")
	}
	if found != nil && found != h.db {
		return nil
	}
	h.noteRebuilding(true)
	defer func() {
		h.noteRebuilding(false)
		h.noteWrite(err)
	}()
	if !h.unbuilt {
		_ = h.db.Close() // Whatever it failed to write is about to be deleted.
	}
	h.unbuilt = true
	if err := checkedfs.Remove(h.path); err != nil {
		return unwritable(err)
	}
	db, _, err := h.resume(ctx, h.Position().Batch)
	if db == nil {
		return err
	}
	h.db, h.unbuilt = db, false
	if at, ok := errors.AsType[*events.Break](err); ok {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.broken = wire.Errorf(wire.StoreDamaged, "the log is damaged at %v: `runclerk status` says what to do", at)
		h.signal()
		return h.broken
	}
	return nil
}

// resume opens the file and catches up with the log. It returns no database after an error, unless
// that is a break in the log.
func (h *History) resume(ctx context.Context, last uint64) (*database, *fold, error) {
	db, err := openDatabase(ctx, h.path)
	if err != nil {
		return nil, nil, err
	}
	f, err := h.loadFold(ctx, db)
	resumed := err != nil || f.Batch > 0
	if err == nil {
		err = h.catchUp(ctx, db, f, last)
	}
	if resumed && broken(err) {
		err = errStale // Only a reading from the start shows whether the log or the file is at fault.
	}
	if err == nil || broken(err) {
		if failure := db.index(ctx); failure != nil {
			err = failure
		}
	}
	if err != nil && !broken(err) {
		db.Close()
		return nil, nil, db.explain(err)
	}
	return db, f, err
}

func broken(err error) bool {
	var at *events.Break
	return errors.As(err, &at)
}

// loadFold reads the open executions, as they stood at the file's position.
func (h *History) loadFold(ctx context.Context, db *database) (*fold, error) {
	at, err := db.summary(ctx)
	if err != nil {
		return nil, err
	}
	if holds, err := h.journal.Holds(ctx, at.Position); err != nil {
		return nil, err
	} else if !holds {
		return nil, errStale
	}
	found, err := db.locate(ctx, isOpen)
	if err != nil {
		return nil, err
	} else if len(found) != at.Open {
		return nil, errStale
	}
	f, log := newFold(at), h.reader()
	for _, l := range found {
		timeline, err := log.timeline(ctx, l)
		if err != nil {
			return nil, err
		}
		f.entries[l.id] = &entry{timeline.Execution, l.batches}
	}
	return f, nil
}

// catchUp reads and folds on one core while it writes on another.
func (h *History) catchUp(ctx context.Context, db *database, f *fold, last uint64) error {
	group, ctx := errgroup.WithContext(ctx)
	ready := make(chan changes)
	group.Go(func() error {
		for c := range ready {
			if err := db.write(ctx, c); err != nil {
				return err
			}
			h.read.Store(c.Batch)
			h.progress(c.Batch, last)
		}
		return nil
	})
	sendChanges := func() error {
		c := f.changes()
		f.written(c)
		if err := c.encode(); err != nil {
			return err
		}
		select {
		case ready <- c:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var readErr error
	for batch, err := range h.journal.Read(ctx, f.Position, last) {
		if err == nil {
			err = f.apply(batch)
		}
		if err == nil && f.pending() >= rebuildRows {
			err = sendChanges()
		}
		readErr = err
		if err != nil {
			break
		}
	}
	if f.pending() > 0 && (readErr == nil || broken(readErr)) {
		readErr = errors.Join(readErr, sendChanges())
	}
	close(ready)
	if err := group.Wait(); err != nil {
		return err
	}
	return readErr
}
