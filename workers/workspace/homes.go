package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
)

// ActorDir returns the folder of one actor in a project of a team server. It lies in the project's
// own, so that clearing or measuring that covers every actor.
func (c Caches) ActorDir(project, actor string) string {
	return filepath.Join(c.Dir(project), actorFolder(actor))
}

func actorFolder(actor string) string { return actorPrefix + events.Hash([]byte(actor))[:24] }

const (
	actorPrefix = "actor-"
	maxHomes    = 64
	homeAge     = 30 * 24 * time.Hour
)

// Homes limits how many actors' folders a worker keeps. It keeps those in use, and the most recently used of the last
// month. A folder's modification time records its last use.
type Homes struct {
	Caches Caches

	mu    sync.Mutex
	users map[string]int // by folder
}

// Use keeps an actor's folder until Release is called. Making a new one deletes the stale ones.
func (h *Homes) Use(project, actor string) {
	dir, now := h.Caches.ActorDir(project, actor), time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users == nil {
		h.users = map[string]int{}
	}
	h.users[dir]++
	if os.Chtimes(dir, now, now) != nil {
		_ = os.MkdirAll(dir, 0o700) // If this fails, so does creating the home in it, which reports the error.
		h.removeStale(now)
	}
}

// Release undoes one Use.
func (h *Homes) Release(project, actor string) {
	dir := h.Caches.ActorDir(project, actor)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.users[dir]--
	if h.users[dir] == 0 {
		delete(h.users, dir)
	}
}

// folders returns an actor's folders, including those that were set aside but never deleted.
func (h *Homes) folders(actor string) []string {
	start := actorPrefix
	if actor != AnyActor {
		start = actorFolder(actor)
	}
	dirs, _ := fs.Glob(os.DirFS(string(h.Caches)), "*/"+start+"*") // The pattern is well formed.
	for i, name := range dirs {
		dirs[i] = filepath.Join(string(h.Caches), name)
	}
	return dirs
}

// setAside renames a folder that is not in use, since deleting it takes long and its actor may
// return. The caller holds the lock.
func (h *Homes) setAside(dir string) (aside string, moved bool) {
	aside = dir + ".old"
	return aside, h.users[dir] == 0 && os.Rename(dir, aside) == nil
}

func (h *Homes) removeStale(now time.Time) {
	used := map[string]time.Time{}
	var dirs []string
	for _, dir := range h.folders(AnyActor) {
		if info, err := os.Stat(dir); err == nil {
			dirs, used[dir] = append(dirs, dir), info.ModTime()
		}
	}
	slices.SortFunc(dirs, func(a, b string) int { return used[b].Compare(used[a]) })
	for i, dir := range dirs {
		stale := i >= maxHomes || now.Sub(used[dir]) > homeAge || filepath.Ext(dir) != ""
		if !stale {
			continue
		}
		aside, moved := h.setAside(dir)
		if moved {
			panics.Go("deleting a stale home", func() { _ = files.RemoveAll(aside) })
		}
	}
}
