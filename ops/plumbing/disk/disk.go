// Package disk says how full a disk is, and how much of it one actor may take. It writes nothing.
package disk

import (
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
)

// An Amount is a part of a disk, which is full when it runs out of either bytes or inodes.
type Amount struct{ Bytes, Inodes int64 }

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Bytes + b.Bytes, a.Inodes + b.Inodes} }

// Exceeds reports whether a has more than b of either.
func (a Amount) Exceeds(b Amount) bool { return a.Bytes > b.Bytes || a.Inodes > b.Inodes }

// unlimited stands for what a file system does not count. Sums of it do not overflow.
const unlimited = 1 << 60

// measure returns the free and total size of a disk. If it cannot ask, it reports no limit, and a later write reports
// the error.
func measure(dir string) (free, total Amount) {
	free, total = Amount{unlimited, unlimited}, Amount{unlimited, unlimited}
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return free, total
	}
	free.Bytes, total.Bytes = int64(fs.Bavail*uint64(fs.Bsize)), int64(fs.Blocks*uint64(fs.Bsize))
	if fs.Files > 0 { // A file system that makes inodes as it needs them reports none at all.
		free.Inodes, total.Inodes = int64(min(fs.Ffree, unlimited)), int64(min(fs.Files, unlimited))
	}
	return free, total
}

// Free returns what is left on the disk of a folder.
func Free(dir string) Amount {
	free, _ := measure(dir)
	return free
}

// Share returns the most bytes that one holder may have on the disk of a folder: a quarter of the free space plus what
// it has now. The share shrinks as others take theirs, so some space is always left, whatever the size of the disk and
// the number of holders.
func Share(dir string, has int64) int64 { return (Free(dir).Bytes + has) / 4 }

// The reserve is this much, or an eighth of a smaller disk.
const (
	reserveBytes  = 128 << 20
	reserveInodes = 128
)

// WholeReserve is the number of parts that the reserve is counted in.
const WholeReserve = 64

// Room returns an error if the disk of a folder has less than parts/WholeReserve of its reserve free.
func Room(dir string, parts int64) error {
	free, total := measure(dir)
	if reserve := min(reserveBytes, total.Bytes/8); free.Bytes < reserve*parts/WholeReserve {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full (%s free, and runclerk needs %s): free some space and try again",
			dir, humanize.IBytes(uint64(free.Bytes)), humanize.IBytes(uint64(reserve)))
	}
	if reserve := min(reserveInodes, total.Inodes/8); free.Inodes < reserve*parts/WholeReserve {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full: it has no inodes for new files (%d free, and runclerk needs %d). Delete some files and try again",
			dir, free.Inodes, reserve)
	}
	return nil
}
