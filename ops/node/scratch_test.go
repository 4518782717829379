package node

import (
	"testing"

	"github.com/runclerk/runclerk/orchestrator/datadir"
)

func TestEachWorkerHasItsOwnScratchFolder(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	first, releaseFirst, err := lockScratch(dir)
	must(t, err)
	second, releaseSecond, err := lockScratch(dir)
	must(t, err)
	releaseFirst()
	if first == second || !hasWorker(dir) {
		t.Errorf("the folders are %s and %s, and the second worker is seen: %v", first, second, hasWorker(dir))
	}
	releaseSecond()
	if hasWorker(dir) {
		t.Error("a worker is seen after both have gone")
	}
}
