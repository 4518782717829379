package machine

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// overlaps keeps one task from adding a file that another's runner would load unreviewed, such as an
// optional import. A task that runs alone may add one, since the next start finds the config changed.
// While another runs, it may not: there is no telling when that one has read its last file.
type overlaps struct {
	// roots are locked while a task joins, and from a verdict until the new file exists.
	roots keyedLocks

	mu       sync.Mutex
	running  []*guard
	admitted map[string]int          // counts by root the calls that were let create something
	latest   map[string]openingCache // by root: that of the last task to start
}

// openingCache keeps where a project's config could gain a file. It is used under its root's lock.
type openingCache struct {
	admitted int // the count when it was made
	openings files.Openings
	folders  []string // relative to the root; nil until it is made
}

// join must come before a process starts, and tells its guard how things stand.
func (o *overlaps) join(g *guard) (leave func(), err error) {
	defer o.roots.lock(g.root)()
	found, err := o.openingsOf(g)
	if err != nil {
		return nil, err
	}
	g.openings, g.folders = found.openings, found.folders

	o.mu.Lock()
	defer o.mu.Unlock()
	g.overlapping = slices.ContainsFunc(o.running, func(other *guard) bool { return other.root == g.root })
	o.running = append(o.running, g)
	if o.latest == nil {
		o.latest = map[string]openingCache{}
	}
	o.latest[g.root] = found
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.running = slices.DeleteFunc(o.running, func(other *guard) bool { return other == g })
	}, nil
}

// openingsOf returns where the config of a guard's project could gain a file. A shell command's
// reading knows nothing of the runners' files, so it goes by the last task's.
func (o *overlaps) openingsOf(g *guard) (openingCache, error) {
	o.mu.Lock()
	admitted, latest := o.admitted[g.root], o.latest[g.root]
	o.mu.Unlock()
	if g.project.forShell {
		if latest.folders == nil {
			latest.folders = []string{"."}
		}
		return latest, nil
	}
	cache := &g.project.openingCache
	if cache.folders != nil && cache.admitted == admitted {
		return *cache, nil
	}
	// A file may have come since the config was checked.
	if !g.project.watch.Unchanged() {
		return openingCache{}, wire.Errorf(wire.Untrusted, "the project's config changed just as this was to start, so nothing was run: ask again")
	}
	*cache = openingCache{admitted: admitted, openings: g.project.watch.Openings(), folders: []string{"."}}
	for _, folder := range cache.openings.Folders() {
		if rel, err := filepath.Rel(g.root, folder); err == nil && filepath.IsLocal(rel) && rel != "." {
			cache.folders = append(cache.folders, rel)
		}
	}
	return *cache, nil
}

// stopAwaiting is for a task whose runner has exited. Processes that it has left load no config.
func (o *overlaps) stopAwaiting(g *guard) {
	o.mu.Lock()
	defer o.mu.Unlock()
	g.awaiting = false
}

// admit returns the first new path that another running task's config awaits. If there is none, no
// task of the project starts until done is called.
func (o *overlaps) admit(g *guard, changes []sandbox.Change) (awaited string, done func()) {
	// An empty folder defines nothing.
	added := slices.DeleteFunc(slices.Clone(changes), func(c sandbox.Change) bool { return !c.Kind.Creates() || c.Kind == sandbox.MakeFolder })
	if len(added) == 0 {
		return "", nil
	}
	unlock := o.roots.lock(g.root)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, change := range added {
		path := filepath.Join(g.root, change.Path)
		if slices.ContainsFunc(o.running, func(other *guard) bool { return other != g && other.awaiting && other.openings.Holds(path) }) {
			unlock()
			return change.Path, nil
		}
	}
	if o.admitted == nil {
		o.admitted = map[string]int{}
	}
	o.admitted[g.root]++
	return "", unlock
}
