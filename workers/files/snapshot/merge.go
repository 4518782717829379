package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// MergeOptions says what a merge cannot tell from its two snapshots. Only Backup is required.
type MergeOptions struct {
	// Backup is a folder outside the tree. Each file that is replaced or removed is first saved
	// there, at its own path. A retry must name the same folder.
	Backup string
	// Protected reports whether a change must not be made.
	Protected func(tree.Change) bool
	// Incomplete says that files were written which the second snapshot lacks, such as ignored ones.
	Incomplete bool
	// Modes are the [Remarks.Modes] of the second snapshot.
	Modes events.Modes
	// Recoverable reports whether a file's content is also kept elsewhere, as git keeps a commit's.
	Recoverable func(path string) bool

	// beforeStep lets a test watch each step that touches the disk, or make it fail.
	beforeStep func(step string) error
}

// Merged says what became of each path that differs between the two snapshots of a merge.
type Merged struct {
	Written   []string
	Removed   []string
	Conflicts []string // left alone: it was edited meanwhile, or something else is in the way
	Protected []string // left alone, as the options asked
	Spared    []string // not removed: its content may have moved to a file that did not arrive
	// NotWidened are the files whose only change is a permission that the one here lacks.
	NotWidened []string
}

// Merge makes the changes from one snapshot to another in a folder where a person is at work. A
// file is replaced or removed only if it still is what the first snapshot has.
//
// Wherever Merge fails or its process dies, every file is whole and no content is lost, and calling
// it again completes the job. That follows from its order, with a sync after each step:
//
//  1. Fetch all new content into the staging folder, whose lock keeps other merges waiting.
//  2. Back up each file that will be replaced or removed.
//  3. Narrow the permissions of folders, and rename the new content into place.
//  4. Remove files.
//
// The result is valid after an error too, and then leaves out what has yet to be done.
func Merge(ctx context.Context, source tree.Source, from, to wire.Digest, dir string, options MergeOptions) (Merged, error) {
	changes, err := tree.Diff(ctx, source, from, to)
	if err != nil || len(changes)+len(options.Modes) == 0 {
		return Merged{}, err
	}
	chmods, folders, err := modeChanges(ctx, source, to, changes, options.Modes)
	if err != nil {
		return Merged{}, err
	}
	top, err := openTop(dir)
	if err != nil {
		return Merged{}, err
	}
	defer top.close()
	staging, err := lockStaging(ctx, top)
	if err != nil {
		return Merged{}, err
	}
	defer staging.release()
	m := merge{MergeOptions: options, top: top, staging: staging, folders: folders, buf: bufferFor(tree.BlobBytes)}
	err = m.run(ctx, source, slices.Concat(changes, chmods))
	return m.result(), err
}

type merge struct {
	MergeOptions
	top     folder
	staging *staging
	edits   []*edit
	folders []string // those with a stated mode
	buf     []byte
}

func (m *merge) run(ctx context.Context, source tree.Source, changes []tree.Change) error {
	if err := m.plan(changes); err != nil {
		return err
	}
	m.spareRemovals()
	if err := m.stage(ctx, source); err != nil {
		return err
	}
	if err := m.backUp(ctx); err != nil {
		return err
	}
	if err := m.narrowFolders(); err != nil {
		return err
	}
	// New files go first, since they need room for names and folders, and may not get it.
	writes := m.pending(func(e *edit) bool { return !e.Removes() })
	slices.SortStableFunc(writes, func(a, b *edit) int { return len(a.displaced()) - len(b.displaced()) })
	if err := m.commit(ctx, writes, m.write); err != nil {
		return err
	}
	m.spareRemovals() // A write may have met an edit that was made after the plan.
	// A removal that is done may be an interrupted merge's, whose empty folder is still there.
	removals := slices.DeleteFunc(slices.Clone(m.edits), func(e *edit) bool { return !e.Removes() || e.state != pending && e.state != done })
	return m.commit(ctx, removals, m.remove)
}

func (m *merge) step(name string) error {
	if m.beforeStep == nil {
		return nil
	}
	return m.beforeStep(name)
}

func (m *merge) pending(keep func(*edit) bool) (edits []*edit) {
	for _, e := range m.edits {
		if e.state == pending && keep(e) {
			edits = append(edits, e)
		}
	}
	return edits
}

// commit makes edits, and then syncs the folder of every edit that is done. That includes those
// that an interrupted merge made, and may not have synced.
func (m *merge) commit(ctx context.Context, edits []*edit, do func(*edit) error) error {
	for _, e := range edits {
		err := ctx.Err()
		if err == nil {
			err = do(e)
		}
		switch {
		case err == nil:
			e.state = done
		case errors.Is(err, ErrChanged):
			e.state = conflict
		default:
			return fmt.Errorf("%s: %w", e.Path(), err)
		}
	}
	if err := m.step("sync"); err != nil {
		return err
	}
	return syncFolders(ctx, m.top, slices.DeleteFunc(slices.Clone(m.edits), func(e *edit) bool { return e.state != done }))
}

// syncFolders makes the names in the edits' folders, and in all above them, survive a power loss.
func syncFolders(ctx context.Context, top folder, edits []*edit) error {
	dirs := map[string]bool{".": true}
	for _, e := range edits {
		for dir := e.Dir; !dirs[dir]; dir, _ = split(dir) {
			dirs[dir] = true
		}
	}
	removed := func(string) error { return nil }
	return eachFolder(ctx, top, slices.Collect(maps.Keys(dirs)), removed, func(f folder, _ string) error { return f.sync(".") })
}

// confirm returns ErrChanged unless a file still has the content that an edit replaces. Fetching took a
// while, in which the person may have saved the file.
func (m *merge) confirm(f folder, e *edit) error {
	found, err := m.lookIn(f, e.Change)
	if err == nil && !found.Same(e.From) {
		return ErrChanged
	}
	return err
}

func (m *merge) write(e *edit) error {
	for _, removal := range e.inTheWay {
		if err := m.unlink(removal); err != nil {
			return err
		}
		m.top.removeEmptyFoldersBut(removal.Dir, e.Dir) // Made anew, a folder would lose its permissions.
	}
	if err := m.step("write"); err != nil {
		return err
	}
	var create func(string) uint32
	if e.From.Kind == 0 {
		create = func(dir string) uint32 { return permissionsOf(m.Modes.Of(dir), tree.Folder) }
	}
	f, err := m.top.openWith(e.Dir, create)
	if gone(err) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	defer f.close()
	if e.found.Kind == tree.Folder {
		f.removeEmptyTree(e.Name())
	}
	if e.onlyMode() {
		if err := m.confirm(f, e); err != nil {
			return err
		}
		return f.chmod(e.Name(), e.mode)
	}
	return m.staging.moveTo(f, e, func() error { return m.confirm(f, e) })
}

func (m *merge) remove(e *edit) error {
	if err := m.unlink(e); err != nil {
		return err
	}
	m.top.removeEmptyFolders(e.Dir)
	return nil
}

func (m *merge) unlink(e *edit) error {
	if e.state != pending {
		return nil
	}
	if err := m.step("remove"); err != nil {
		return err
	}
	f, err := m.top.open(e.Dir, false)
	if gone(err) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	defer f.close()
	if err := m.confirm(f, e); err != nil {
		return err
	}
	if err := f.remove(e.Name()); err != nil {
		return err
	}
	e.state = done
	return nil
}

// modeChanges returns the folders of a snapshot that have a stated mode, and a change to itself for
// each such file that has no other.
func modeChanges(ctx context.Context, source tree.Source, root wire.Digest, changes []tree.Change, modes events.Modes) (chmods []tree.Change, folders []string, err error) {
	if len(modes) == 0 {
		return nil, nil, nil
	}
	files, err := tree.Diff(ctx, source, wire.Digest{}, root)
	changed, dirs := map[string]bool{}, map[string]bool{".": true}
	for _, c := range changes {
		changed[c.Path()] = true
	}
	for _, c := range files {
		if c.To.Kind != tree.Symlink && !changed[c.Path()] && modes.Of(c.Path()) != 0 {
			chmods = append(chmods, tree.Change{Dir: c.Dir, From: c.To, To: c.To})
		}
		for dir := c.Dir; !dirs[dir]; dir, _ = split(dir) {
			dirs[dir] = true
		}
	}
	return chmods, slices.DeleteFunc(slices.Sorted(maps.Keys(dirs)), func(dir string) bool { return modes.Of(dir) == 0 }), err
}

// narrowFolders takes from each existing folder the permissions that its mode lacks.
// A new one is made with its mode.
func (m *merge) narrowFolders() error {
	for _, dir := range m.folders {
		if err := m.step("narrow"); err != nil {
			return err
		}
		f, err := m.top.open(dir, false)
		if err == nil {
			err = f.narrow(permissionsOf(m.Modes.Of(dir), tree.Folder))
			f.close()
		}
		if err != nil && !gone(err) {
			return fmt.Errorf("%s: %w", dir, cause(err))
		}
	}
	return nil
}

func (m *merge) result() (merged Merged) {
	const groupAndOthers = 0o077
	for _, e := range m.edits {
		switch {
		case e.state == done && e.Removes():
			merged.Removed = append(merged.Removed, e.Path())
		case e.state == done && e.chmod && permissionsOf(m.Modes.Of(e.Path()), e.To.Kind)&groupAndOthers&^e.mode != 0:
			merged.NotWidened = append(merged.NotWidened, e.Path())
		case e.state == done:
			merged.Written = append(merged.Written, e.Path())
		case e.state == conflict:
			merged.Conflicts = append(merged.Conflicts, e.Path())
		case e.state == protected:
			merged.Protected = append(merged.Protected, e.Path())
		case e.state == spared:
			merged.Spared = append(merged.Spared, e.Path())
		}
	}
	return merged
}
