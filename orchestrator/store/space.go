package store

import (
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A Write is a kind of write to the store. As the disk fills, the greater ones are refused first,
// so that output never takes the room that commands need, nor commands the room to record outcomes.
type Write uint64

// The kinds of write. Each value is the free space that it must leave, in 64ths of the reserve.
const (
	Outcome Write = 2
	Command Write = 32
	Output  Write = 64
)

// The reserve is this much, or an eighth of a smaller disk.
const (
	reserveBytes  = 128 << 20
	reserveInodes = 128
)

// Room returns why a kind of write must not be made now: the disk is too full for it, a write has
// failed, or it is a command and the log is damaged.
func (s *Store) Room(kind Write) error {
	if damage := s.Damage(); damage != nil && kind == Command {
		return damage
	}
	return s.writable(kind)
}

func (s *Store) writable(kind Write) error {
	if err := Room(s.Dir, kind); err != nil {
		return err
	}
	return s.failure()
}

// Room returns an error if a disk is too full for a kind of write. It is better to refuse than to
// try, since JetStream must be restarted after a write that fails.
func Room(dir datadir.Dir, kind Write) error {
	var fs unix.Statfs_t
	if unix.Statfs(string(dir), &fs) != nil || fs.Blocks == 0 {
		return nil //nolint:nilerr // The write itself will say what is wrong.
	}
	free, total := fs.Bavail*uint64(fs.Bsize), fs.Blocks*uint64(fs.Bsize)
	if reserve := min(reserveBytes, total/8); free < reserve/64*uint64(kind) {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full (%s free, and runclerk needs %s): free some space and try again",
			dir, humanize.IBytes(free), humanize.IBytes(reserve))
	}
	// A file system that makes inodes as it needs them reports none at all, and so gets no reserve.
	if reserve := min(reserveInodes, fs.Files/8); fs.Ffree*64 < reserve*uint64(kind) {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full: it has no inodes for new files (%d free, and runclerk needs %d). Delete some files and try again",
			dir, fs.Ffree, reserve)
	}
	return nil
}
