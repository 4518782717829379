package store

import (
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A Write is a kind of write to the store. As the disk fills, those with larger values are refused first. So output
// never takes the space that commands need, and commands never take the space needed to record outcomes.
type Write uint64

// The kinds of write. Each value is the free space that it must leave, as a part of the disk's reserve.
const (
	Outcome Write = disk.WholeReserve / 32
	Command Write = disk.WholeReserve / 2
	Output  Write = disk.WholeReserve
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
func Room(dir datadir.Dir, kind Write) error { return disk.Room(string(dir), int64(kind)) }
