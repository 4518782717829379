package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// Checkouts holds a worker's copies of snapshots. A copy is kept between executions, with whatever they built in it,
// and is updated to the next snapshot by writing only the differences. Each belongs to one actor in one project, and is
// lent to one caller at a time.
type Checkouts struct {
	Dir string

	mu         sync.Mutex
	idle       []*Checkout              // the longest unused first
	footprints map[*Checkout]*footprint // of each one, idle or lent
}

const maxIdleCheckouts = 32

// A Checkout is a folder that holds a snapshot.
type Checkout struct {
	snapshot.Tree
	owner string // empty for one that is used once
}

// Take lends a checkout of a snapshot. With fresh, the checkout is new and is used only once.
func (c *Checkouts) Take(ctx context.Context, blobs tree.Source, source wire.Source, fresh bool) (*Checkout, error) {
	root, err := wire.ParseDigest(source.Snapshot)
	if err != nil {
		return nil, err
	}
	owner := ownerOf(source)
	if fresh {
		owner = ""
	} else if warm := c.warm(owner); warm != nil {
		if c.fill(ctx, warm, blobs, source, root) == nil { // Otherwise something that a task left may be in the way.
			return warm, nil
		}
	}
	cold := &Checkout{owner: owner, Tree: snapshot.Tree{Path: filepath.Join(c.Dir, events.NewID(), source.Project)}}
	if err := c.fill(ctx, cold, blobs, source, root); err != nil {
		if _, coded := errors.AsType[*wire.Error](err); !coded {
			err = fmt.Errorf("checking out the snapshot on the worker: %w", err)
		}
		return nil, err
	}
	return cold, nil
}

func ownerOf(source wire.Source) string { return source.Project + "\x00" + source.Actor }

// DiscardIdle deletes the checkouts of a source's project and actor that are not lent.
func (c *Checkouts) DiscardIdle(source wire.Source) {
	for checkout := c.warm(ownerOf(source)); checkout != nil; checkout = c.warm(ownerOf(source)) {
		c.Discard(checkout)
	}
}

// fill updates a checkout to a snapshot. If that fails, it deletes the checkout.
func (c *Checkouts) fill(ctx context.Context, checkout *Checkout, blobs tree.Source, source wire.Source, root wire.Digest) error {
	filled := false
	defer func() {
		if !filled {
			c.Discard(checkout)
		}
	}()
	if err := os.MkdirAll(checkout.Path, 0o700); err != nil { // The folder above keeps other users out.
		return err
	}
	if err := c.reserve(checkout, source); err != nil {
		return err
	}
	if err := checkout.Checkout(ctx, blobs, root, source.Modes); err != nil {
		return err
	}
	c.noteWritten(checkout)
	filled = true
	return nil
}

func (c *Checkouts) warm(owner string) *Checkout {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, checkout := range slices.Backward(c.idle) {
		if checkout.owner == owner {
			c.idle = slices.Delete(c.idle, i, i+1)
			return checkout
		}
	}
	return nil
}

// Return takes back a checkout for reuse. Its files must match its Tree.
func (c *Checkouts) Return(checkout *Checkout) {
	if checkout.owner == "" {
		c.Discard(checkout)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, checkout)
	if len(c.idle) > maxIdleCheckouts {
		go c.Discard(c.idle[0])
		c.idle = slices.Delete(c.idle, 0, 1)
	}
}

// Discard deletes a checkout.
func (c *Checkouts) Discard(checkout *Checkout) {
	_ = files.RemoveAll(filepath.Dir(checkout.Path)) // The worker's next start empties the folder.
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.footprints, checkout)
}
