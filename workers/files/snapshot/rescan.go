package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// A Lister returns the files of a tree that its .gitignore files let through, and whatever they
// match. A folder that is ignored as a whole ends in a slash.
type Lister func(context.Context) (unignored, ignored []string, err error)

const ignoreFile = ".gitignore"

// An ignoreCache remembers what the lister last said of a checkout, so that a rescan can often do without it.
type ignoreCache struct {
	ignored map[string]bool
	rules   map[string]files.Stamp   // by folder: its .gitignore, when ignored was listed
	folders map[string]checkedFolder // those found to hold no new name
}

type checkedFolder struct {
	stamp files.Stamp
	below []string // its folders that are not ignored
}

// Remarks are what a rescan has found that a snapshot cannot show.
type Remarks struct {
	// LeftOut is some of what the task wrote and the snapshot lacks. Ignored folders can be huge, so
	// they are looked into only if a file is gone, which may have been moved there.
	LeftOut []string
	// Modes are those that the task changed, and those of new paths that are not the usual one.
	Modes events.Modes
}

// Rescan makes the snapshot of a checkout that a task has run in: the files that it had, and the new
// ones that are not ignored. The lister runs git, which takes longer than a short task, so Rescan
// calls it only if there is a name that it has not seen before, or a .gitignore has changed.
func (t *Tree) Rescan(ctx context.Context, list Lister) (Remarks, error) {
	top, err := openTop(t.Path)
	if err != nil {
		return Remarks{}, err
	}
	defer top.close()
	var paths []string
	now := time.Now()
	if !t.hasOnlyKnownNames(top, ".", now) {
		var ignored []string
		paths, ignored, err = list(ctx)
		if err != nil {
			return Remarks{}, err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return t.isOldProduct(top, path) })
		t.ignores = newIgnoreCache(top, paths, ignored, now)
	} else if t.verify(ctx, top, now) == nil {
		return Remarks{}, nil
	}
	t.untidy = true
	before, had := t.seen, t.Paths()
	if _, err := t.Scan(ctx, slices.Concat(had, paths)); err != nil {
		return Remarks{}, err
	}
	removed := slices.ContainsFunc(had, func(path string) bool { return !t.Has(path) })
	return Remarks{LeftOut: t.leftOut(top, removed), Modes: t.modesSince(before, maxStoredModesBytes)}, nil
}

// isOldProduct reports whether a file is an earlier task's ignored output, which is listed now only
// because this task changed the ignore rules.
func (t *Tree) isOldProduct(top folder, path string) bool {
	wasIgnored := t.ignores.ignored[path]
	for above, _ := split(path); above != "." && !wasIgnored; above, _ = split(above) {
		wasIgnored = t.ignores.ignored[above+"/"]
	}
	if !wasIgnored {
		return false
	}
	stamp, found := top.statPath(path)
	return found && !t.touched(stamp)
}

// touched reports whether a file may have changed since the last checkout.
func (t *Tree) touched(s files.Stamp) bool { return !s.Settled(t.checkedOutAt) }

func newIgnoreCache(top folder, unignored, ignored []string, now time.Time) ignoreCache {
	s := ignoreCache{ignored: map[string]bool{}, rules: map[string]files.Stamp{}}
	for _, path := range ignored {
		s.ignored[path] = true
	}
	for _, path := range slices.Concat(unignored, ignored) {
		if dir, name := split(path); name == ignoreFile {
			s.rules[dir] = files.Stamp{Changed: -1} // No file has this one, so the next rescan lists again.
			if current, found := top.statPath(path); found && current.Settled(now) {
				s.rules[dir] = current
			}
		}
	}
	return s
}

// hasOnlyKnownNames reports whether all that lies in a folder and below it is in the snapshot, or ignored.
func (t *Tree) hasOnlyKnownNames(f folder, dir string, now time.Time) bool {
	if len(t.ignores.ignored) > 0 {
		if _, rules, _, err := f.stat(ignoreFile); err != nil || rules != t.ignores.rules[dir] {
			return false
		}
	}
	_, current, mode, err := f.stat(".")
	if err != nil || mode != t.folderPermissions(dir) {
		return false
	}
	was, ok := t.ignores.folders[dir]
	if !ok || was.stamp != current {
		was.below, ok = t.checkNames(f, dir)
		if !ok {
			return false
		}
		if t.ignores.folders == nil {
			t.ignores.folders = map[string]checkedFolder{}
		}
		if current.Settled(now) {
			t.ignores.folders[dir] = checkedFolder{current, was.below}
		}
	}
	return !slices.ContainsFunc(was.below, func(name string) bool {
		below, err := f.open(name, false)
		if err != nil {
			return true
		}
		defer below.close()
		return !t.hasOnlyKnownNames(below, join(dir, name), now)
	})
}

// checkNames reports whether each file in one folder is in the snapshot or ignored, and returns
// the subfolders that are not ignored. An empty folder counts as new, so that Tidy removes it.
func (t *Tree) checkNames(f folder, dir string) (below []string, ok bool) {
	entries, err := f.list()
	for _, e := range entries {
		if e.IsDir() {
			if !t.isIgnored(dir, e) {
				below = append(below, e.Name())
			}
		} else if _, held := t.seen[dir].find(e.Name()); !held && !t.isIgnored(dir, e) {
			return nil, false
		}
	}
	return below, err == nil && (len(entries) > 0 || dir == ".")
}

// verify returns an error unless each file of the snapshot is as it was.
func (t *Tree) verify(ctx context.Context, top folder, now time.Time) error {
	dirs := slices.Collect(maps.Keys(t.seen))
	return eachFolder(ctx, top, dirs, func(string) error { return ErrChanged }, func(f folder, dir string) error {
		if _, _, mode, _ := f.stat("."); mode != t.folderPermissions(dir) {
			return ErrChanged
		}
		for i := range t.seen[dir].Files {
			was := &t.seen[dir].Files[i]
			found, current, _, err := f.stat(was.Name)
			if err != nil || found.Kind != was.Kind || found.Size != was.Size {
				return errors.Join(err, ErrChanged)
			}
			if current == was.Stamp {
				continue
			}
			if err := f.hash(&found, bufferFor(found.Size)); err != nil || !found.Same(was.Entry) || flawOf(f, *was) != flawless {
				return errors.Join(err, ErrChanged)
			}
			if current.Settled(now) {
				was.Stamp = current
			}
		}
		return nil
	})
}
