package sandbox

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

const (
	atWorkingDirectory = unix.AT_FDCWD
	// For a folder with this many watched entries, we first check the folder's own stamp.
	crowdedFolder = 4
)

// A watchlist notices when a path comes to name another file, or no longer has its mount.
// Its cost grows with the number of folders, not of entries.
type watchlist struct {
	root    int // paths are looked up from this descriptor
	folders []*watchedFolder
	byPath  map[string]*watchedFolder
}

type watchedFolder struct {
	path     string
	stamp    files.Stamp
	verified bool // the entries need no check while the folder has this stamp
	entries  []watchedEntry
}

type watchedEntry struct {
	path string
	want files.FileID
}

func (w *watchlist) relative(path string) string {
	if w.root == atWorkingDirectory {
		return path
	}
	return path[1:]
}

// add watches that path keeps the identity want.
func (w *watchlist) add(path string, want files.FileID) {
	parent := filepath.Dir(path)
	folder := w.byPath[parent]
	if folder == nil {
		folder = &watchedFolder{path: w.relative(parent)}
		if w.byPath == nil {
			w.byPath = map[string]*watchedFolder{}
		}
		w.byPath[parent], w.folders = folder, append(w.folders, folder)
	}
	folder.entries = append(folder.entries, watchedEntry{w.relative(path), want})
}

// unchanged reports whether every path still has its identity.
func (w *watchlist) unchanged() bool {
	for _, folder := range w.folders {
		if len(folder.entries) >= crowdedFolder {
			now := files.StampInMount(w.root, folder.path)
			if folder.verified && now == folder.stamp {
				continue
			}
			folder.stamp, folder.verified = now, now.Settled(time.Now())
		}
		for _, entry := range folder.entries {
			if files.StampInMount(w.root, entry.path).ID != entry.want {
				folder.verified = false
				return false
			}
		}
	}
	return true
}

// addFolder watches a folder for any change to its entries, as untouched reports.
func (w *watchlist) addFolder(path string) {
	now := files.StampInMount(w.root, w.relative(path))
	w.folders = append(w.folders, &watchedFolder{path: w.relative(path), stamp: now, verified: now.Settled(time.Now())})
}

func (w *watchlist) untouched() bool {
	for _, folder := range w.folders {
		if !folder.verified || files.StampInMount(w.root, folder.path) != folder.stamp {
			return false
		}
	}
	return true
}
