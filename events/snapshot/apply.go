package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
)

// ErrObstructed reports that a tree has something of its own where a snapshot has a file or a folder.
var ErrObstructed = errors.New("something else is in the way")

// Checkout brings a tree that nobody else writes to a snapshot. Files that belong to neither
// snapshot, such as build products, stay. After an error the tree is of no further use.
func (t *Tree) Checkout(ctx context.Context, source Source, root wire.Digest) error {
	changes, err := Diff(ctx, source, t.Root, root)
	if t.Root = root; err != nil || len(changes) == 0 {
		return err
	}
	if t.seen == nil {
		t.seen = map[string]*listing{}
	}
	err = apply(ctx, source, t.Path, changes, func(_ folder, _ Change, found Entry) (bool, error) {
		if found.Kind == Folder {
			return false, ErrObstructed
		}
		return true, nil
	}, func(f folder, c Change, err error) error {
		if err != nil {
			return err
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
		if c.To.Kind != 0 {
			_, stamp, _, err := f.stat(c.Name())
			l.Files = slices.Insert(l.Files, i, seenFile{c.To, stamp})
			return err
		}
		return nil
	})
	// A file written a moment ago could be changed by a task and keep its stamp.
	now := time.Now()
	for _, c := range changes {
		if l := t.seen[c.Dir]; l != nil {
			if i, ok := slices.BinarySearchFunc(l.Files, c.Name(), byName); ok && !l.Files[i].Stamp.settled(now) {
				l.Files[i].Stamp = stamp{}
			}
		}
	}
	return err
}

// Merge makes changes in a folder where a person is at work. A file is replaced only if it still is
// what the change began from. Merge returns the paths that it changed, and those that it left alone.
func Merge(ctx context.Context, source Source, dir string, changes []Change) (changed, kept []string, err error) {
	buf := make([]byte, chunkBytes)
	err = apply(ctx, source, dir, changes, func(f folder, c Change, found Entry) (bool, error) {
		if found.Kind != 0 && found.Kind != Folder {
			if err := f.hash(&found, buf); err != nil {
				return false, err
			}
		}
		if !found.Same(c.From) && !found.Same(c.To) {
			return false, ErrObstructed
		}
		return !found.Same(c.To), nil
	}, func(_ folder, c Change, err error) error {
		switch {
		case err == nil:
			changed = append(changed, c.Path())
		case errors.Is(err, ErrObstructed) || Changed(err):
			kept = append(kept, c.Path())
		default:
			return err
		}
		return nil
	})
	return changed, kept, err
}

// An applier makes changes. Just before each it asks allow, which is given what is there now.
type applier struct {
	top   folder
	allow func(folder, Change, Entry) (bool, error)
	next  func() ([]byte, error, bool)
	left  int // the blobs of the current change that are not yet read
}

// apply removes first, so that a file can take the place of a folder, and the other way round.
// It tells done how each change went, and stops if that returns an error.
func apply(ctx context.Context, source Source, dir string, changes []Change, allow func(folder, Change, Entry) (bool, error), done func(folder, Change, error) error) error {
	top, err := openTop(dir)
	if err != nil {
		return err
	}
	defer top.close()
	var removals, writes []Change
	var digests []wire.Digest
	for _, c := range changes {
		if c.To.Kind == 0 {
			removals = append(removals, c)
		} else {
			writes, digests = append(writes, c), append(digests, c.To.Blobs...)
		}
	}
	next, stop := iter.Pull2(fetch(ctx, source, digests))
	defer stop()
	a := applier{top: top, allow: allow, next: next}
	for _, phase := range [][]Change{removals, writes} {
		for len(phase) > 0 {
			n := 1
			for n < len(phase) && phase[n].Dir == phase[0].Dir {
				n++
			}
			if err := a.inFolder(phase[:n], done); err != nil {
				return err
			}
			phase = phase[n:]
		}
	}
	return nil
}

func (a *applier) inFolder(changes []Change, done func(folder, Change, error) error) error {
	dir, writing := changes[0].Dir, changes[0].To.Kind != 0
	f, openErr := a.top.open(dir, writing)
	if openErr == nil {
		defer f.close()
	}
	for _, c := range changes {
		err := openErr
		if a.left = len(c.To.Blobs); err == nil {
			err = a.change(f, c)
		} else if !writing && gone(err) {
			err = nil
		}
		if err := done(f, c, err); err != nil {
			return fmt.Errorf("%s: %w", c.Path(), err)
		}
		for a.left > 0 {
			if _, err := a.blob(); err != nil {
				return err
			}
		}
	}
	for !writing && dir != "." && a.removeIfEmpty(dir) {
		dir, _ = split(dir)
	}
	return nil
}

func (a *applier) removeIfEmpty(dir string) bool {
	parent, name := split(dir)
	f, err := a.top.open(parent, false)
	if err != nil {
		return false
	}
	defer f.close()
	return unix.Unlinkat(int(f), name, unix.AT_REMOVEDIR) == nil
}

func (a *applier) blob() ([]byte, error) {
	blob, err, ok := a.next()
	if a.left--; !ok {
		err = errors.New("the snapshot's blobs ended early")
	}
	return blob, err
}

// change writes beside a file that exists and then renames, so that nobody sees half of it.
func (a *applier) change(f folder, c Change) error {
	name := c.Name()
	found, before, mode, err := f.stat(name)
	if err != nil {
		return err
	}
	if ok, err := a.allow(f, c, found); !ok {
		return err
	}
	if found.Kind != c.To.Kind {
		mode = map[Kind]uint32{File: 0o666, Executable: 0o777}[c.To.Kind]
	}
	switch {
	case c.To.Kind == 0 && found.Kind == 0:
		return nil
	case c.To.Kind == 0:
		return pathError("remove", name, unix.Unlinkat(int(f), name, 0))
	case found.Kind == 0:
		if err = f.create(name, c.To, mode, a.blob); errors.Is(err, unix.EEXIST) {
			err = ErrObstructed
		}
		return err
	}
	beside := ".runclerk-" + rand.Text()
	if err := f.create(beside, c.To, mode, a.blob); err != nil {
		return err
	}
	// Fetching took a while, in which the person may have saved the file.
	if _, now, _, statErr := f.stat(name); statErr != nil || now != before {
		err = ErrObstructed
	} else {
		err = pathError("rename", name, unix.Renameat(int(f), beside, int(f), name))
	}
	if err != nil {
		_ = unix.Unlinkat(int(f), beside, 0) // The first error says more.
	}
	return err
}
