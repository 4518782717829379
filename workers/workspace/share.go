package workspace

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/disk"
	"github.com/runclerk/runclerk/events/wire"
)

// A footprint is what one checkout takes of the disk. The lock of its [Checkouts] guards it.
type footprint struct {
	actor          string
	bytes, written int64 // of its snapshot: all, and what is on the disk by now
	// share is what [disk.Share] was when the folder was made, or last measured.
	share int64
}

// allowance returns the most that one actor's files may take on a worker: half of the room that there is for them.
func (c *Checkouts) allowance(has int64) int64 {
	return min(disk.Share(c.Dir, has), 1<<61) * 2
}

// reserve counts a checkout as having a source's size, and deletes its actor's idle checkouts to make
// room. If there is still none, it refuses only where the disk is the server's.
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
		c.footprints[checkout] = &footprint{actor: source.Actor, share: disk.Share(c.Dir, 0)}
	}
	own := c.footprints[checkout]
	wanted, written := source.Bytes-own.bytes, int64(0)
	for _, f := range c.footprints {
		if f.actor == source.Actor {
			wanted, written = wanted+f.bytes, written+f.written
		}
	}
	if source.Bytes > own.bytes && wanted > c.allowance(written) {
		if i := slices.IndexFunc(c.idle, func(idle *Checkout) bool { return c.footprints[idle].actor == source.Actor }); i >= 0 {
			idle := c.idle[i]
			c.idle = slices.Delete(c.idle, i, i+1)
			return idle, nil
		}
		if c.OnServer {
			return nil, wire.Errorf(wire.LimitExceeded, "the checkouts of %s would take %s on the server, which is more than its share of the disk (%s): "+
				"run fewer tasks at once, have git ignore large files, or use a worker on another machine",
				source.Actor, humanize.IBytes(uint64(wanted)), humanize.IBytes(uint64(c.allowance(written))))
		}
	}
	own.bytes = source.Bytes
	return nil, nil
}

func (c *Checkouts) noteWritten(checkout *Checkout) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.footprints[checkout].written = c.footprints[checkout].bytes
}

// Outgrown reports whether a lent checkout and its tasks' home take more than their share of the disk.
// Measuring them is slow, so it does that only each time that the free space has fallen by an eighth.
func (c *Checkouts) Outgrown(checkout *Checkout, home string) bool {
	share := disk.Share(c.Dir, 0)
	c.mu.Lock()
	f := c.footprints[checkout]
	due := share <= f.share/8*7
	if due || share > f.share {
		f.share = share
	}
	c.mu.Unlock()
	if !due {
		return false
	}
	has := Size(checkout.Path) + Size(home)
	return has > c.allowance(has)
}
