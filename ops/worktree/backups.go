package worktree

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A backup is deleted once it is backupAge old. If all are larger than backupBytes, the oldest go
// sooner, but none within backupLeastAge.
const (
	backupAge      = 30 * 24 * time.Hour
	backupLeastAge = 24 * time.Hour
	backupBytes    = 2 << 30
	pruneInterval  = time.Hour
)

// backup returns the folder for the files that an execution's changes replace or remove.
func (t *Trees) backup(id string) string {
	return filepath.Join(t.Dir.Path(datadir.Replaced), filepath.Base(id))
}

// pruneBackups reads the size of every backup, so it does its work only now and then. What it
// cannot delete is tried again next time.
func (t *Trees) pruneBackups(now time.Time) {
	dir := t.Dir.Path(datadir.Replaced)
	stamp := filepath.Join(dir, ".pruned")
	if info, err := os.Stat(stamp); err == nil && now.Sub(info.ModTime()) < pruneInterval {
		return
	}
	if os.WriteFile(stamp, nil, 0o600) != nil {
		return
	}
	entries, _ := os.ReadDir(dir)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(b.Name(), a.Name()) }) // Ids sort by time.
	var total int64
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.IsDir() {
			continue
		}
		backup := filepath.Join(dir, entry.Name())
		total += workspace.Size(backup)
		if age := now.Sub(info.ModTime()); age > backupAge || age > backupLeastAge && total > backupBytes {
			_ = files.RemoveAll(backup)
		}
	}
}
