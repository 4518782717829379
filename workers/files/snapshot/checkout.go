package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// Checkout brings a tree that nobody else writes to a snapshot. Ignored files, such as build
// products, stay for as long as the rules that ignore them do. After an error the tree is of no
// further use.
func (t *Tree) Checkout(ctx context.Context, source tree.Source, root wire.Digest) error {
	defer func() { t.lentAt = time.Now() }()
	changes, err := tree.Diff(ctx, source, t.Root, root)
	if err != nil {
		return err
	}
	used := t.Root != wire.Digest{}
	t.Root = root
	if used && len(changes) == 0 && !t.hasHiddenRules() {
		return nil
	}
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	if !used { // Its permissions show the umask.
		if _, _, t.folderMode, err = top.stat("."); err != nil {
			return err
		}
	}
	if err := t.apply(ctx, source, top, changes, used); err != nil {
		return err
	}
	newRules := slices.ContainsFunc(changes, func(c tree.Change) bool { return c.Name() == ignoreFile })
	if used && newRules || t.hasHiddenRules() {
		t.survey = survey{} // With nothing known to be ignored, Tidy leaves only the snapshot.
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
		if t.seen[c.Dir] == nil || len(t.seen[c.Dir].Files) == 0 {
			delete(t.seen, c.Dir)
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
		if err := f.create(c.Name(), c.To, t.modeOf(c.To.Kind), nextBlob); err != nil {
			return err
		}
		_, stamp, _, err := f.stat(c.Name())
		l, i := t.forget(c)
		l.Files = slices.Insert(l.Files, i, seenFile{c.To, stamp})
		return err
	})
	// A file written a moment ago could be changed by a task and keep its stamp.
	now := time.Now()
	for _, c := range writes {
		if l := t.seen[c.Dir]; l != nil {
			if i, ok := slices.BinarySearchFunc(l.Files, c.Name(), byName); ok && !l.Files[i].Stamp.settled(now) {
				l.Files[i].Stamp = stamp{}
			}
		}
	}
	return err
}

// forget takes a change's file out of its folder's listing, and returns where it belongs there.
func (t *Tree) forget(c tree.Change) (*listing, int) {
	if t.seen == nil {
		t.seen = map[string]*listing{}
	}
	l := t.seen[c.Dir]
	if l == nil {
		l = new(listing)
		t.seen[c.Dir] = l
	}
	l.blob = nil
	i, known := slices.BinarySearchFunc(l.Files, c.Name(), byName)
	if known {
		l.Files = slices.Delete(l.Files, i, i+1)
	}
	return l, i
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
