package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// Checkout makes the folder hold a snapshot, with its modes. Nothing else may write there meanwhile.
// Ignored files, such as build products, stay until the ignore rules change. After an error the tree
// is of no further use.
func (t *Tree) Checkout(ctx context.Context, source tree.Source, root wire.Digest, modes events.Modes) error {
	defer func() { t.checkedOutAt = time.Now() }()
	changes, err := tree.Diff(ctx, source, t.Root, root)
	if err != nil {
		return err
	}
	used := t.Root != wire.Digest{}
	t.Root = root
	if t.seen == nil {
		t.seen = map[string]*listing{".": {}}
	}
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	if err := t.apply(ctx, source, top, changes, used); err != nil {
		return err
	}
	if slices.ContainsFunc(changes, tree.Change.Removes) {
		t.forgetEmptyFolders()
	}
	if err := t.setModes(top, modes); err != nil {
		return err
	}
	newRules := slices.ContainsFunc(changes, func(c tree.Change) bool { return c.Name() == ignoreFile })
	if used && newRules || t.hasHiddenRules() {
		t.ignores = ignoreCache{} // With nothing known to be ignored, Tidy leaves only the snapshot.
		t.untidy = true
		return t.Tidy()
	}
	return nil
}

// apply removes first, so that a file can take the place of a folder, and the other way round.
func (t *Tree) apply(ctx context.Context, source tree.Source, top folder, changes []tree.Change, used bool) error {
	removals := slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return !c.Removes() })
	writes := slices.DeleteFunc(slices.Clone(changes), tree.Change.Removes)
	err := inFolders(top, removals, false, func(f folder, c tree.Change) error {
		t.forget(c)
		return f.remove(c.Name())
	})
	if err != nil {
		return err
	}
	for _, c := range removals {
		if len(t.seen[c.Dir].Files) == 0 {
			top.removeEmptyFolders(c.Dir)
		}
	}
	nextBlob, stop := contents(ctx, source, writes)
	defer stop()
	err = inFolders(top, writes, true, func(f folder, c tree.Change) error {
		if used {
			if err := f.remove(c.Name()); err != nil {
				return err
			}
		}
		if err := f.create(c.Name(), c.To, permissionsOf(0, c.To.Kind), nextBlob); err != nil {
			return err
		}
		_, stamp, permissions, err := f.stat(c.Name())
		l, i := t.forget(c)
		l.Files = slices.Insert(l.Files, i, seenFile{c.To, stamp, modeOf(permissions, c.To.Kind)})
		return err
	})
	// A file written a moment ago could be changed by a task and keep its stamp.
	now := time.Now()
	for _, c := range writes {
		if l := t.seen[c.Dir]; l != nil {
			if i, ok := slices.BinarySearchFunc(l.Files, c.Name(), byName); ok && !l.Files[i].Stamp.Settled(now) {
				l.Files[i].Stamp = files.Stamp{}
			}
		}
	}
	return err
}

// forget takes a change's file out of its folder's listing, and returns where it belongs there.
func (t *Tree) forget(c tree.Change) (*listing, int) {
	for dir := c.Dir; dir != "."; dir, _ = split(dir) {
		if t.seen[dir] == nil {
			t.seen[dir] = new(listing)
		}
		t.seen[dir].mode = 0 // The change may remove the folder, or make it anew.
	}
	l := t.seen[c.Dir]
	l.blob = nil
	i, known := slices.BinarySearchFunc(l.Files, c.Name(), byName)
	if known {
		l.Files = slices.Delete(l.Files, i, i+1)
	}
	return l, i
}

// forgetEmptyFolders drops the listings with no file in them or below them, as a scan does.
func (t *Tree) forgetEmptyFolders() {
	needed := map[string]bool{".": true}
	for dir, l := range t.seen {
		for ; len(l.Files) > 0 && !needed[dir]; dir, _ = split(dir) {
			needed[dir] = true
		}
	}
	maps.DeleteFunc(t.seen, func(dir string, _ *listing) bool { return !needed[dir] })
}

// inFolders calls work for each change with its folder open. The changes are sorted by folder.
func inFolders(top folder, changes []tree.Change, create bool, work func(folder, tree.Change) error) error {
	for len(changes) > 0 {
		dir := changes[0].Dir
		f, err := top.open(dir, create)
		if err != nil {
			return err
		}
		for ; err == nil && len(changes) > 0 && changes[0].Dir == dir; changes = changes[1:] {
			err = work(f, changes[0])
		}
		f.close()
		if err != nil {
			return fmt.Errorf("in %s: %w", dir, err)
		}
	}
	return nil
}
