package store

import (
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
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
const reserveBytes = 128 << 20

// Room returns an error if the disk is too full for a kind of write. It is better to refuse than to
// try: JetStream reports a full disk as a timeout, and the stream stays dead until a restart.
func (s *Store) Room(kind Write) error {
	var fs unix.Statfs_t
	if unix.Statfs(string(s.Dir), &fs) != nil || fs.Blocks == 0 {
		return nil //nolint:nilerr // The write itself will say what is wrong.
	}
	free, total := fs.Bavail*uint64(fs.Bsize), fs.Blocks*uint64(fs.Bsize)
	if reserve := min(reserveBytes, total/8); free < reserve/64*uint64(kind) {
		return wire.Errorf(wire.StoreFull, "the disk that holds %s is full (%s free, and runclerk needs %s): free some space and try again",
			s.Dir, humanize.IBytes(free), humanize.IBytes(reserve))
	}
	return nil
}
