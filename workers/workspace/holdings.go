package workspace

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/workers/files"
)

// A Holding is a checkout or a home that a worker keeps for an actor. Either can be made again.
type Holding struct {
	Dir          string
	removeIfIdle func()
}

// AnyActor stands for all actors. No token has that name.
const AnyActor = "*"

// Holdings returns an actor's checkouts, lent and idle.
func (c *Checkouts) Holdings(actor string) (holdings []Holding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for checkout, f := range c.footprints {
		if actor == AnyActor || f.actor == actor {
			holdings = append(holdings, Holding{checkout.Path, func() { c.discardIfIdle(checkout) }})
		}
	}
	return holdings
}

func (c *Checkouts) discardIfIdle(checkout *Checkout) {
	c.mu.Lock()
	at := slices.Index(c.idle, checkout)
	if at >= 0 {
		c.idle = slices.Delete(c.idle, at, at+1)
	}
	c.mu.Unlock()
	if at >= 0 {
		c.Discard(checkout)
	}
}

// Holdings returns an actor's folders in all projects.
func (h *Homes) Holdings(actor string) (holdings []Holding) {
	for _, dir := range h.folders(actor) {
		holdings = append(holdings, Holding{dir, func() {
			h.mu.Lock()
			aside, moved := h.setAside(dir)
			h.mu.Unlock()
			if moved {
				_ = files.RemoveAll(aside) // If this fails, a later cleanup finds the folder by its name.
			}
		}})
	}
	return holdings
}

// Shed deletes the holdings that are idle, the largest first, for as long as room is needed.
func Shed(holdings []Holding, needed func() bool) {
	const inodeBytes = 16 << 10 // as ext4 has them
	weights := map[string]int64{}
	for _, h := range holdings {
		size := Measure(h.Dir)
		weights[h.Dir] = max(size.Bytes, size.Inodes*inodeBytes)
	}
	slices.SortFunc(holdings, func(a, b Holding) int { return cmp.Compare(weights[b.Dir], weights[a.Dir]) })
	for _, h := range holdings {
		if !needed() {
			return
		}
		h.removeIfIdle()
	}
}

// Measure returns what a folder takes of its disk.
func Measure(dir string) (size disk.Amount) {
	const blockBytes = 512
	// What cannot be read, or vanishes meanwhile, is simply not counted.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			size = size.Plus(disk.Amount{Bytes: info.Sys().(*syscall.Stat_t).Blocks * blockBytes, Inodes: 1})
		}
		return nil
	})
	return size
}
