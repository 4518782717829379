package machine

import (
	"errors"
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
	admitted map[string]int   // counts by root the calls that were let create something
	gates    map[string]*gate // by root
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
	if !g.project.forShell {
		found, err := o.openingsOf(g)
		if err != nil {
			return nil, err
		}
		g.openings, g.folders = found.openings, found.folders
	}
	leave = func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.running = slices.DeleteFunc(o.running, func(other *guard) bool { return other == g })
		o.openGates()
	}
	shellRoots, err := o.add(g)
	if err == nil && g.needsGate() {
		err = o.checkAfterCommands(g, shellRoots)
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// add counts a guard as running, and shuts the gates that this calls for. It returns the roots, at or
// above the guard's, in which shell commands have run.
func (o *overlaps) add(g *guard) (shellRoots []string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	g.overlapping = slices.ContainsFunc(o.running, func(other *guard) bool { return other.root == g.root })
	o.running = append(o.running, g)
	if g.project.forShell {
		if g.gate, err = o.gateFor(g); err != nil {
			return nil, err
		}
	}
	for root, gate := range o.gates {
		if !files.Within(root, g.root) {
			continue
		}
		shellRoots = append(shellRoots, root)
		if o.mustBeShut(root) {
			err = errors.Join(err, gate.shut())
		}
	}
	return shellRoots, err
}

// gateFor returns the path of a shell command's gate. The caller holds mu.
func (o *overlaps) gateFor(g *guard) (string, error) {
	if o.gates[g.root] == nil {
		made, err := newGate(g.project.machine.Config.Scratch, g.root)
		if err != nil {
			return "", err
		}
		if o.gates == nil {
			o.gates = map[string]*gate{}
		}
		o.gates[g.root] = made
	}
	return o.gates[g.root].path, nil
}

// mustBeShut reports whether a root has a shell command, and a runner that may yet load a file there or in a project below.
// The caller holds mu.
func (o *overlaps) mustBeShut(root string) bool {
	return slices.ContainsFunc(o.running, func(g *guard) bool { return g.project.forShell && g.root == root }) &&
		slices.ContainsFunc(o.running, func(g *guard) bool { return g.needsGate() && files.Within(root, g.root) })
}

// openGates opens those that need not be shut any longer. The caller holds mu.
func (o *overlaps) openGates() {
	for root, gate := range o.gates {
		if gate.lock != nil && !o.mustBeShut(root) {
			gate.open()
		}
	}
}

// checkAfterCommands looks for a file that came through a gate since a task's config was checked.
func (o *overlaps) checkAfterCommands(g *guard, shellRoots []string) error {
	for _, root := range shellRoots {
		if root != g.root { // A file that was admitted there may not exist yet.
			o.roots.lock(root)()
		}
	}
	if len(shellRoots) > 0 && !g.project.watch.Unchanged() {
		return configJustChanged()
	}
	return nil
}

func configJustChanged() error {
	return wire.Errorf(wire.Untrusted, "the project's config changed just as this was to start, so nothing was run: ask again")
}

// openingsOf returns where the config of a task's project could gain a file.
func (o *overlaps) openingsOf(g *guard) (openingCache, error) {
	o.mu.Lock()
	admitted := o.admitted[g.root]
	o.mu.Unlock()
	cache := &g.project.openingCache
	if cache.folders != nil && cache.admitted == admitted {
		return *cache, nil
	}
	// A file may have come since the config was checked.
	if !g.project.watch.Unchanged() {
		return openingCache{}, configJustChanged()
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
	o.openGates()
}

// admit returns the first changed path that another running task's config awaits. If there is none, no
// task of the project starts until done is called.
func (o *overlaps) admit(g *guard, changes []sandbox.Change) (awaited string, done func()) {
	if !g.project.forShell && !slices.ContainsFunc(changes, addsFile) {
		return "", nil
	}
	unlock := o.roots.lock(g.root)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, change := range changes {
		if slices.ContainsFunc(o.running, func(other *guard) bool { return other.awaits(g, change) }) {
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
