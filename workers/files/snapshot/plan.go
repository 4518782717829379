package snapshot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// An edit is a change on its way through a merge.
type edit struct {
	tree.Change
	state    editState
	found    diskEntry // what the plan found at its path
	mode     uint32    // the permissions that a written file gets
	inTheWay []*edit   // the removals that must come before this write
	chmod    bool      // the task changed nothing but its permissions
	staged   string    // the name of its content in the staging folder
}

type editState int

// Each state but pending is a field of [Merged].
const (
	pending editState = iota
	done
	conflict
	protected
	spared
)

// onlyMode reports whether an edit changes no more than permissions.
func (e *edit) onlyMode() bool {
	regular := func(k tree.Kind) bool { return k == tree.File || k == tree.Executable }
	return regular(e.From.Kind) && regular(e.To.Kind) && slices.Equal(e.From.Blobs, e.To.Blobs)
}

// displaced returns the edits whose old content leaves the tree when this one is made.
func (e *edit) displaced() []*edit {
	if e.From.Kind == 0 || e.onlyMode() {
		return e.inTheWay
	}
	return []*edit{e}
}

// A diskEntry is what a merge finds on disk at a path.
type diskEntry struct {
	tree.Entry
	inode files.FileID
	mode  uint32
}

func (m *merge) look(c tree.Change) (diskEntry, error) {
	f, err := m.top.open(c.Dir, false)
	if gone(err) {
		return diskEntry{}, nil
	} else if err != nil {
		return diskEntry{}, err
	}
	defer f.close()
	return m.lookIn(f, c)
}

// lookIn returns what is at a change's name in its open folder. It hashes a file only if that has the
// size of the old or the new content. Any other file, and one that is being written, gets the zero
// digest, so that it equals neither.
func (m *merge) lookIn(f folder, c tree.Change) (diskEntry, error) {
	e, before, mode, err := f.stat(c.Name())
	found := diskEntry{e, before.ID, mode}
	if err != nil || e.Kind == 0 || e.Kind == tree.Folder {
		return found, err
	}
	if e.Size == c.From.Size || e.Size == c.To.Size {
		if err := f.hash(&e, m.buf); err != nil && !Changed(err) {
			return found, err
		}
		if _, after, _, err := f.stat(c.Name()); err == nil && after == before {
			found.Blobs = e.Blobs
			return found, nil
		}
	}
	found.Blobs = []wire.Digest{{}}
	return found, nil
}

// plan decides what to do with each change, and writes nothing.
func (m *merge) plan(changes []tree.Change) (err error) {
	removals := removalIndex{byPath: map[string]*edit{}, byInode: map[files.FileID]*edit{}}
	for _, c := range changes {
		e := &edit{Change: c, chmod: c.From.Same(c.To)}
		m.edits = append(m.edits, e)
		if m.Protected != nil && m.Protected(c) || isStaging(c.Path()) {
			e.state = protected
			continue
		}
		e.found, err = m.look(c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Path(), err)
		}
		switch {
		case !c.Removes():
		case e.found.Kind == 0 || e.found.Kind == tree.Folder:
			e.state = done
		case e.found.Same(c.From):
			removals.byPath[c.Path()], removals.byInode[e.found.inode] = e, e
		default:
			e.state = conflict
		}
	}
	for _, e := range m.pending(func(e *edit) bool { return !e.Removes() }) {
		e.state = m.planWrite(e, removals)
		if e.state == done { // Its content is here, but perhaps with wider permissions.
			e.From = e.To
		}
		e.mode = newPermissions(e, m.Modes.Of(e.Path()))
		if e.state == done && e.onlyMode() && e.mode != e.found.mode {
			e.state = pending
		}
	}
	return nil
}

// A removalIndex holds the removals that can go ahead. A file system that ignores letter case has
// several paths for one file, so they are found by inode too.
type removalIndex struct {
	byPath  map[string]*edit
	byInode map[files.FileID]*edit
}

func (m *merge) planWrite(e *edit, removals removalIndex) editState {
	var free bool
	alias := removals.byInode[e.found.inode]
	switch added := e.From.Kind == 0; {
	case added && alias != nil: // A rename that only changes the case, where that names the same file.
		e.inTheWay, free = []*edit{alias}, true
	case e.found.Same(e.To):
		return done
	case added && e.found.Kind == tree.Folder:
		e.inTheWay, free = removals.below(m.top, e.Path())
	case added && e.found.Kind == 0:
		e.inTheWay, free = removals.above(m.top, e.Dir)
	default:
		free = e.found.Same(e.From)
	}
	if !free {
		return conflict
	}
	return pending
}

// below returns the removals in a folder, and whether they leave only empty folders there.
func (r removalIndex) below(top folder, dir string) (edits []*edit, free bool) {
	f, err := top.open(dir, false)
	if err != nil {
		return nil, false
	}
	defer f.close()
	entries, err := f.list()
	for _, entry := range entries {
		inner, free := r.at(f, dir, entry.Name())
		if entry.IsDir() {
			inner, free = r.below(top, join(dir, entry.Name()))
		}
		if !free {
			return nil, false
		}
		edits = append(edits, inner...)
	}
	return edits, err == nil
}

// above returns the removal of a file that lies where a folder is needed, and whether the way is then free.
func (r removalIndex) above(top folder, dir string) (edits []*edit, free bool) {
	parent, name := split(dir)
	f, err := top.open(parent, false)
	if err != nil {
		if parent == "." {
			return nil, false
		}
		return r.above(top, parent)
	}
	defer f.close()
	if found, _, _, err := f.stat(name); err == nil && (found.Kind == 0 || found.Kind == tree.Folder) {
		return nil, true
	}
	return r.at(f, parent, name)
}

// at returns the removal of a name in the open folder dir, if there is one.
func (r removalIndex) at(f folder, dir, name string) ([]*edit, bool) {
	if e := r.byPath[join(dir, name)]; e != nil {
		return []*edit{e}, true
	}
	_, stamp, _, _ := f.stat(name) // After an error, no removal has this inode.
	e := r.byInode[stamp.ID]
	return []*edit{e}, e != nil && strings.EqualFold(e.Path(), join(dir, name))
}

// newPermissions returns those that a file had in the checkout, less any that the file in its place lacks.
func newPermissions(e *edit, stated events.Mode) uint32 {
	if !e.keepsMode() {
		return permissionsOf(stated, e.To.Kind)
	}
	permissions := e.found.mode
	if e.From.Kind != e.To.Kind {
		permissions = withKind(permissions, e.To.Kind)
	}
	if stated != 0 {
		permissions &= permissionsOf(stated, e.To.Kind)
	}
	return permissions
}

// keepsMode reports whether an edit replaces a file that has permissions to pass on.
func (e *edit) keepsMode() bool {
	return (e.From.Kind == tree.File || e.From.Kind == tree.Executable) && e.To.Kind != tree.Symlink
}

func contentKey(e tree.Entry) string { return fmt.Sprint(e.Blobs) }

// spareRemovals keeps the files that may have been moved, compressed or merged into one that does
// not arrive. One that is in the way of a write has to go, and lives on in the backup.
func (m *merge) spareRemovals() {
	arriving, missing, inTheWay := map[string]bool{}, map[string]bool{}, map[*edit]bool{}
	for _, e := range m.edits {
		switch {
		case e.Removes():
		case e.state == pending || e.state == done:
			arriving[contentKey(e.To)] = true
			for _, removal := range e.inTheWay {
				inTheWay[removal] = true
			}
		default:
			missing[contentKey(e.To)] = true
		}
	}
	for _, e := range m.pending(func(e *edit) bool { return e.Removes() && e.From.Size > 0 && !inTheWay[e] }) {
		switch key := contentKey(e.From); {
		case arriving[key]:
		case missing[key]:
			e.state = spared
		case !m.Incomplete && len(missing) == 0:
		case m.Recoverable == nil || !m.Recoverable(e.Path()):
			e.state = spared
		}
	}
}
