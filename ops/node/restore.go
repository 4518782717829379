package node

import (
	"context"
	"io"

	"github.com/runclerk/runclerk/orchestrator/backup"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// Restore fills a data directory from a backup, and keeps any node from starting there meanwhile.
func Restore(ctx context.Context, dir datadir.Dir, r io.Reader) (backup.Restored, error) {
	lock, err := lockDir(ctx, dir, 0)
	if err != nil {
		return backup.Restored{}, err
	}
	defer lock.Close()
	LimitMemory(ScanMemory)
	return backup.Restore(ctx, dir, r)
}
