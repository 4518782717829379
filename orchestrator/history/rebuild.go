package history

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events"
)

// rebuildRows is how many changes go into one transaction while catching up.
const rebuildRows = 8000

// Rebuild makes the file anew from the log. Events may be applied meanwhile; queries wait.
func (h *History) Rebuild(ctx context.Context) error {
	h.read.Store(0)
	return h.replace(ctx, nil)
}

// Rebuilt returns how many batches of the log the latest rebuild has read.
func (h *History) Rebuilt() uint64 { return h.read.Load() }

// replace rebuilds the database, unless someone else has already replaced the one found damaged.
func (h *History) replace(ctx context.Context, found *database) error {
	h.using.Lock()
	defer h.using.Unlock()
	if found != nil && found != h.db {
		return nil
	}
	_ = h.db.Close() // Whatever it failed to write is about to be deleted.
	if err := removeDatabase(h.path); err != nil {
		return err
	}
	db, _, err := h.resume(ctx, h.Position().Batch)
	if db != nil {
		h.db = db
	}
	return err
}

// resume opens the file and catches up with the log. It returns no database after an error, unless
// that is a break in the log.
func (h *History) resume(ctx context.Context, last uint64) (*database, *fold, error) {
	db, err := openDatabase(ctx, h.path)
	if err != nil {
		return nil, nil, err
	}
	f, err := h.loadFold(ctx, db)
	if err == nil {
		resumed := f.at.Batch > 0
		if err = h.catchUp(ctx, db, f, last); resumed && broken(err) {
			err = errStale // Only a reading from the start shows whether the log or the file is at fault.
		}
	}
	if err != nil && !broken(err) {
		db.Close()
		return nil, nil, err
	}
	return db, f, err
}

func broken(err error) bool {
	var at *events.Break
	return errors.As(err, &at)
}

// loadFold reads the open executions, as they stood at the file's position.
func (h *History) loadFold(ctx context.Context, db *database) (*fold, error) {
	at, err := db.position(ctx)
	if err != nil {
		return nil, err
	}
	if holds, err := h.journal.Holds(ctx, at); err != nil {
		return nil, err
	} else if !holds {
		return nil, errStale
	}
	found, err := db.locate(ctx, `e.facet IN (SELECT id FROM facets WHERE status IN `+openStatuses+`)`)
	if err != nil {
		return nil, err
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
			h.read.Store(c.at.Batch)
			h.progress(c.at.Batch, last)
		}
		return nil
	})
	hand := func() error {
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
	for batch, err := range h.journal.Read(ctx, f.at, last) {
		if err == nil {
			err = f.apply(batch)
		}
		if err == nil && f.pending() >= rebuildRows {
			err = hand()
		}
		if readErr = err; err != nil {
			break
		}
	}
	if f.pending() > 0 && (readErr == nil || broken(readErr)) {
		readErr = errors.Join(readErr, hand())
	}
	close(ready)
	if err := group.Wait(); err != nil {
		return err
	}
	return readErr
}
