package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/workers/files"
)

// Permissions follow one rule. A checkout gets those of the sender's tree, so a task meets and makes
// what it would there. What comes back has those that it had in the checkout, less any that the file
// in its place lacks, or that the receiver's umask denies a new one.

// maxStoredModesBytes bounds the modes that a task has set.
const maxStoredModesBytes = 128 << 20

// SendModes stores modes as a snapshot of one file, and returns its root. So however many a task
// has set, they are exact, stay out of the log, and count against its actor's quota.
func SendModes(ctx context.Context, to transfer.Server, modes events.Modes) (wire.Digest, error) {
	content, _ := json.Marshal(modes) // Strings and numbers always encode.
	blobs := tree.Memory{}
	return to.SendFiles(ctx, tree.Files{"modes.json": blobs.Add(tree.File, content)}, blobs)
}

// FetchModes returns what [SendModes] stored.
func FetchModes(ctx context.Context, from tree.Source, root wire.Digest) (modes events.Modes, err error) {
	files, err := tree.Diff(ctx, from, wire.Digest{}, root)
	if err != nil {
		return nil, err
	}
	if len(files) != 1 || files[0].To.Size > 2*maxStoredModesBytes {
		return nil, fmt.Errorf("snapshot %s is not a list of permissions", root)
	}
	content, err := tree.Content(ctx, from, files[0].To)
	if err == nil {
		err = json.Unmarshal(content, &modes)
	}
	return modes, err
}

// modeOf turns permissions into a mode, which is the same for a file, an executable and a folder:
// the owner may do all, and whoever may read a plain file also gets the execute bit.
func modeOf(permissions uint32, kind tree.Kind) events.Mode {
	switch kind {
	case tree.Symlink:
		return 0
	case tree.File:
		permissions = withKind(permissions&^0o111, tree.Executable)
	}
	return events.Mode(0o700 | permissions&0o077)
}

// permissionsOf is the reverse of modeOf. An unstated mode gives the usual ones.
func permissionsOf(mode events.Mode, kind tree.Kind) uint32 {
	permissions := uint32(cmp.Or(mode, events.UsualMode))
	if kind == tree.File {
		return permissions &^ 0o111
	}
	return permissions
}

// withKind makes a file executable for whoever can read it, or for nobody.
func withKind(permissions uint32, kind tree.Kind) uint32 {
	if kind == tree.Executable {
		return permissions | 0o100 | permissions&0o044>>2
	}
	return permissions &^ 0o111
}

// folderPermissions returns those of a folder when it was last seen. One with no file of the snapshot has the usual ones.
func (t *Tree) folderPermissions(dir string) uint32 {
	if l := t.seen[dir]; l != nil {
		return permissionsOf(l.mode, tree.Folder)
	}
	return permissionsOf(0, tree.Folder)
}

// Modes returns the modes that the last scan found, where they are not the usual one.
func (t *Tree) Modes() events.Modes { return t.modesSince(nil, events.MaxModesBytes) }

// modesSince returns the modes that differ from those of an earlier scan, or from the usual one at
// a new path. If they would take more than size bytes, each folder at some depth gets one mode for
// all below it: the narrowest, so that no file ends up more open than it was.
func (t *Tree) modesSince(before map[string]*listing, size int) events.Modes {
	w := modesWriter{before: before, now: t.seen, below: map[string][]string{}}
	for dir := range t.seen {
		if parent, _ := split(dir); dir != "." {
			w.below[parent] = append(w.below[parent], dir)
			w.depth = max(w.depth, strings.Count(dir, "/")+1)
		}
	}
	for depth := w.depth + 1; ; depth-- {
		w.modes = events.Modes{}
		if top := w.folderMode("."); top != 0 {
			w.modes.Set(".", top)
		}
		w.write(".", 0, depth)
		if w.modes.Size() <= size || depth == 0 {
			return w.modes
		}
	}
}

// A modesWriter states the modes of a tree with few keys.
type modesWriter struct {
	before, now map[string]*listing
	below       map[string][]string // the folders in each folder
	depth       int                 // of the deepest folder
	modes       events.Modes
}

// ifChanged returns zero for a mode that need not be stated.
func ifChanged(was, now events.Mode) events.Mode {
	if now == cmp.Or(was, events.UsualMode) {
		return 0
	}
	return now
}

func (w *modesWriter) folderMode(dir string) events.Mode {
	var was events.Mode
	if l := w.before[dir]; l != nil {
		was = l.mode
	}
	return ifChanged(was, w.now[dir].mode)
}

// each visits the files and folders in a folder. A symlink has no permissions.
func (w *modesWriter) each(dir string, visit func(name string, mode events.Mode)) {
	before := w.before[dir]
	for _, f := range w.now[dir].Files {
		if was, _ := before.find(f.Name); f.Kind != tree.Symlink {
			visit(f.Name, ifChanged(was.mode, f.mode))
		}
	}
	for _, inner := range w.below[dir] {
		_, name := split(inner)
		visit(name, w.folderMode(inner))
	}
}

// write states the commonest mode in a folder once, and then the exceptions.
func (w *modesWriter) write(dir string, inherited events.Mode, depth int) {
	if depth == 0 {
		if all := w.narrowest(dir); all != inherited {
			w.modes.Set(dir+"/", all)
		}
		return
	}
	counts := map[events.Mode]int{inherited: 1} // Another one costs a key of its own.
	w.each(dir, func(_ string, mode events.Mode) { counts[mode]++ })
	common := inherited
	for _, mode := range slices.Sorted(maps.Keys(counts)) {
		if counts[mode] > counts[common] {
			common = mode
		}
	}
	if common != inherited {
		w.modes.Set(dir+"/", common)
	}
	w.each(dir, func(name string, mode events.Mode) {
		if mode != common {
			w.modes.Set(join(dir, name), mode)
		}
	})
	for _, inner := range w.below[dir] {
		w.write(inner, common, depth-1)
	}
}

// narrowest returns a mode that is no wider than any below a folder, or zero if none is stated there.
func (w *modesWriter) narrowest(dir string) events.Mode {
	all, stated := events.Mode(0o777), false
	add := func(_ string, mode events.Mode) {
		all, stated = all&cmp.Or(mode, events.UsualMode), stated || mode != 0
	}
	w.each(dir, add)
	for _, inner := range w.below[dir] {
		add(inner, w.narrowest(inner))
	}
	if !stated {
		return 0
	}
	return all
}

// setModes gives a checkout's files and folders their modes, whatever this process's umask.
func (t *Tree) setModes(top folder, modes events.Modes) error {
	for dir, l := range t.seen {
		want := func(name string) events.Mode {
			if len(modes) == 0 { // Most trees, for which no path need be built.
				return events.UsualMode
			}
			return cmp.Or(modes.Of(join(dir, name)), events.UsualMode)
		}
		wrong := func(f seenFile) bool { return f.Kind != tree.Symlink && f.mode != want(f.Name) }
		mode := cmp.Or(modes.Of(dir), events.UsualMode)
		if l.mode == mode && !slices.ContainsFunc(l.Files, wrong) {
			continue
		}
		f, err := top.open(dir, false)
		if err != nil {
			return err
		}
		l.mode = mode
		err = t.tidyFolderMode(f, dir)
		for i := range l.Files {
			if file := &l.Files[i]; err == nil && wrong(*file) {
				file.mode, file.Stamp = want(file.Name), files.Stamp{}
				err = f.chmod(file.Name, permissionsOf(file.mode, file.Kind))
			}
		}
		f.close()
		if err != nil {
			return err
		}
	}
	return nil
}
