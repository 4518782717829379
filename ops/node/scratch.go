package node

import (
	"fmt"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// lockScratch returns a scratch folder that no other worker with this data directory is using.
func lockScratch(dir datadir.Dir) (path string, release func(), err error) {
	for n := 1; ; n++ {
		path = fmt.Sprintf("%s-%d", dir.Path(datadir.Scratch), n)
		lock := flock.New(path + ".lock")
		taken, err := lock.TryLock()
		if taken || err != nil {
			return path, func() { lock.Close() }, err
		}
	}
}

// hasWorker reports whether a [Worker] is running with a data directory.
func hasWorker(dir datadir.Dir) bool {
	entries, _ := os.ReadDir(string(dir)) // A folder that cannot be read shows no worker.
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, string(datadir.Scratch)+"-") && strings.HasSuffix(name, ".lock") {
			lock := flock.New(dir.Path(datadir.Name(name)))
			free, err := lock.TryLock()
			lock.Close()
			if err == nil && !free {
				return true
			}
		}
	}
	return false
}
