package workspace

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
)

// A footprint is the disk space that one checkout's snapshot takes. The lock of its [Checkouts] guards it.
type footprint struct {
	actor         string
	size, written disk.Amount // the total, and the part that is written so far
}

// reserve sets aside disk space for a checkout of source. One actor's checkouts may take half of the space available to
// them. Beyond that it deletes the actor's idle checkouts, and fails if that is not enough.
func (c *Checkouts) reserve(checkout *Checkout, source wire.Source) error {
	for {
		idle, err := c.tryReserve(checkout, source)
		if idle == nil {
			return err
		}
		c.Discard(idle)
	}
}

// tryReserve returns an idle checkout if that must be deleted first.
func (c *Checkouts) tryReserve(checkout *Checkout, source wire.Source) (*Checkout, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.footprints == nil {
		c.footprints = map[*Checkout]*footprint{}
	}
	if c.footprints[checkout] == nil {
		c.footprints[checkout] = &footprint{actor: source.Actor}
	}
	own, size := c.footprints[checkout], disk.Amount{Bytes: source.Bytes, Inodes: source.Entries}
	wanted, room := size, disk.Free(c.Dir).Plus(own.written)
	for _, f := range c.footprints {
		if f != own && f.actor == source.Actor {
			wanted, room = wanted.Plus(f.size), room.Plus(f.written)
		}
	}
	allowed := disk.Amount{Bytes: room.Bytes / 2, Inodes: room.Inodes / 2}
	if !size.Exceeds(own.size) || !wanted.Exceeds(allowed) {
		own.size = size
		return nil, nil
	}
	if i := slices.IndexFunc(c.idle, func(idle *Checkout) bool { return c.footprints[idle].actor == source.Actor }); i >= 0 {
		idle := c.idle[i]
		c.idle = slices.Delete(c.idle, i, i+1)
		return idle, nil
	}
	takes, share := humanize.IBytes(uint64(wanted.Bytes)), humanize.IBytes(uint64(allowed.Bytes))
	if wanted.Bytes <= allowed.Bytes {
		takes, share = humanize.Comma(wanted.Inodes)+" inodes", humanize.Comma(allowed.Inodes)
	}
	return nil, wire.Errorf(wire.StoreFull, "the checkouts of %s would take %s on the worker, which is more than its share of the disk (%s): "+
		"run fewer tasks at once, have git ignore large folders, or give the worker more space", source.Actor, takes, share)
}

func (c *Checkouts) noteWritten(checkout *Checkout) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.footprints[checkout].written = c.footprints[checkout].size
}
