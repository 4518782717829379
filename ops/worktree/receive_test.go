package worktree

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

func TestChangesAreAwaitedUntilTheyAreBack(t *testing.T) {
	trees := &Trees{Dir: datadir.Dir(t.TempDir())}
	receive := func(id string, end events.Finished) error {
		_, err := trees.Receive(t.Context(), nil, events.Execution{ID: id, Finished: &end})
		return err
	}
	for _, id := range []string{"lost", "unchanged", "unchanged"} { // A request may be sent twice.
		if err := trees.Expect(id, t.TempDir()); err != nil {
			t.Fatal(err)
		}
	}
	if err := receive("unchanged", events.Finished{}); err != nil || trees.Awaits("unchanged") {
		t.Errorf("a run that changed nothing: %v; awaited: %v", err, trees.Awaits("unchanged"))
	}
	if err := receive("lost", events.Finished{ChangesLost: true}); err == nil || !trees.Awaits("lost") {
		t.Errorf("a run whose changes were lost: %v; awaited: %v", err, trees.Awaits("lost"))
	}
	if err := receive("another machine's", events.Finished{ChangesLost: true}); err != nil {
		t.Errorf("a run that this machine did not ask for: %v", err)
	}
}

func TestBackupsGoByAgeAndSizeButNeverWithinADay(t *testing.T) {
	trees, now := &Trees{Dir: datadir.Dir(t.TempDir())}, time.Now()
	for _, round := range [][]struct {
		id   string // in the order of time
		age  time.Duration
		size int64 // of a sparse file
		kept bool
	}{
		{{"1", backupAge + time.Hour, 1, false}, {"2", backupAge - time.Hour, 1, true}},
		{{"3", backupLeastAge + time.Hour, 1, false}, {"4", time.Hour, backupBytes + 1, true}},
	} {
		for _, b := range round {
			dir, made := trees.backup(b.id), now.Add(-b.age)
			file := filepath.Join(dir, "file")
			if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(file, nil, 0o600), os.Truncate(file, b.size), os.Chtimes(dir, made, made)); err != nil {
				t.Fatal(err)
			}
		}
		trees.pruneBackups(now)
		for _, b := range round {
			if _, err := os.Stat(trees.backup(b.id)); (err == nil) != b.kept {
				t.Errorf("%+v: %v", b, err)
			}
		}
		now = now.Add(2 * pruneInterval)
	}
}
