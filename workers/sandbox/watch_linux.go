package sandbox

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	atWorkingDirectory = unix.AT_FDCWD
	// For a folder with this many watched entries, we first check the folder's own stamp.
	crowdedFolder = 4
	// Timestamps are coarse: a folder changed this recently could change again and keep its time.
	fineClockTick   = 20 * time.Millisecond
	coarseClockTick = 2 * time.Second
)

// An identity tells one file in one mount from any other. Its zero value is a missing file.
type identity struct {
	mount, inode uint64
	born         unix.StatxTimestamp // inode numbers are reused
}

// A stamp changes whenever an entry of a folder is made, removed or renamed.
type stamp struct {
	identity
	changed unix.StatxTimestamp
}

func stampAt(dir int, path string) stamp {
	var st unix.Statx_t
	const fields = unix.STATX_INO | unix.STATX_MNT_ID | unix.STATX_BTIME | unix.STATX_CTIME
	if unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_NO_AUTOMOUNT, fields, &st) != nil {
		return stamp{}
	}
	return stamp{identity{st.Mnt_id, st.Ino, st.Btime}, st.Ctime}
}

// settled reports whether any later change is sure to give a different stamp.
func (s stamp) settled() bool {
	tick := fineClockTick
	if s.changed.Nsec == 0 {
		tick = coarseClockTick
	}
	return time.Since(time.Unix(s.changed.Sec, int64(s.changed.Nsec))) > tick
}

// A watchlist notices when a path comes to name another file, or no longer has its mount.
// Its cost grows with the number of folders, not of entries.
type watchlist struct {
	root    int // paths are looked up from this descriptor
	folders []*watchedFolder
	byPath  map[string]*watchedFolder
}

type watchedFolder struct {
	path     string
	stamp    stamp
	verified bool // the entries need no check while the folder has this stamp
	entries  []watchedEntry
}

type watchedEntry struct {
	path string
	want identity
}

func (w *watchlist) relative(path string) string {
	if w.root == atWorkingDirectory {
		return path
	}
	return path[1:]
}

// add watches that path keeps the identity want.
func (w *watchlist) add(path string, want identity) {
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
			now := stampAt(w.root, folder.path)
			if folder.verified && now == folder.stamp {
				continue
			}
			folder.stamp, folder.verified = now, now.settled()
		}
		for _, entry := range folder.entries {
			if stampAt(w.root, entry.path).identity != entry.want {
				folder.verified = false
				return false
			}
		}
	}
	return true
}

// addFolder watches a folder for any change to its entries, as untouched reports.
func (w *watchlist) addFolder(path string) {
	now := stampAt(w.root, w.relative(path))
	w.folders = append(w.folders, &watchedFolder{path: w.relative(path), stamp: now, verified: now.settled()})
}

func (w *watchlist) untouched() bool {
	for _, folder := range w.folders {
		if !folder.verified || stampAt(w.root, folder.path) != folder.stamp {
			return false
		}
	}
	return true
}
