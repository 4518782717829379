package snapshot

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/tree"
)

// hasHiddenRules reports whether a folder of the snapshot has a .gitignore that the snapshot lacks.
// A task has left it, and it would keep later tasks' files from coming back.
func (t *Tree) hasHiddenRules() bool {
	for dir := range t.ignores.rules {
		if t.seen[dir] != nil && !t.Has(join(dir, ignoreFile)) {
			return true
		}
	}
	return false
}

// A flaw is how a file differs from a new checkout's, where a snapshot and its modes do not show that.
type flaw int

const (
	flawless   flaw = iota
	otherMode       // other permissions
	otherInode      // a hard link or a time in the future, which only a new file is free of
)

func flawOf(f folder, file seenFile) flaw {
	var st unix.Stat_t
	if unix.Fstatat(int(f), file.Name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return flawless
	}
	switch {
	case st.Nlink > 1 || st.Mtim.Nano() > time.Now().UnixNano():
		return otherInode
	case uint32(st.Mode&0o7777) != permissionsOf(file.mode, file.Kind): //nolint:unconvert // Mode is 16 bits on macOS.
		return otherMode
	}
	return flawless
}

// Tidy makes a rescanned checkout equal to its snapshot, apart from ignored files, so that nothing
// else that a task left can affect the next. It resets the permissions that the snapshot's modes cannot
// express, replaces hard links with copies, and removes what a snapshot cannot hold: empty folders,
// pipes, sockets and repositories.
func (t *Tree) Tidy() error {
	if !t.untidy {
		return nil
	}
	t.untidy = false
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	return t.tidyFolder(top, ".", false)
}

// tidyFolder enters an ignored folder only for the files that the snapshot has in it.
func (t *Tree) tidyFolder(f folder, dir string, inIgnored bool) error {
	if err := t.tidyFolderMode(f, dir); err != nil {
		return err
	}
	entries, err := f.list()
	for _, entry := range entries {
		name := entry.Name()
		file, held := t.seen[dir].find(name)
		ignored := inIgnored || t.isIgnored(dir, entry)
		switch {
		case err != nil:
			return err
		case held:
			err = tidyFile(f, file)
		case ignored && t.seen[join(dir, name)] == nil:
		case entry.IsDir():
			var below folder
			below, err = f.open(name, false)
			if err == nil {
				err = t.tidyFolder(below, join(dir, name), ignored)
				below.close()
				f.removeEmptyFolders(name)
			}
		default:
			err = f.remove(name)
		}
	}
	return err
}

func (t *Tree) tidyFolderMode(f folder, dir string) error {
	if _, _, permissions, _ := f.stat("."); permissions == t.folderPermissions(dir) {
		return nil
	}
	return f.chmod(".", t.folderPermissions(dir))
}

func tidyFile(f folder, file seenFile) error {
	permissions := permissionsOf(file.mode, file.Kind)
	switch flawOf(f, file) {
	case otherMode:
		return f.chmod(file.Name, permissions)
	case otherInode:
		if err := f.copyTo(f, file.Name, stagingName, file.Entry); err != nil {
			return err
		}
		return errors.Join(f.chmod(stagingName, permissions), unix.Renameat(int(f), stagingName, int(f), file.Name))
	}
	return nil
}

func (t *Tree) isIgnored(dir string, entry fs.DirEntry) bool {
	if entry.IsDir() {
		return t.ignores.ignored[join(dir, entry.Name())+"/"]
	}
	return t.ignores.ignored[join(dir, entry.Name())]
}

// maxLeftOut bounds the names that a rescan gives of what its snapshot lacks.
const maxLeftOut = 20

// leftOut returns some of what has been written since the last checkout, and is not in its
// snapshot. A folder, which ends in a slash, stands for all that is in it.
func (t *Tree) leftOut(top folder, withIgnored bool) (paths []string) {
	var visit func(f folder, dir string)
	visit = func(f folder, dir string) {
		entries, _ := f.list() // It could be opened, so it can be read.
		for _, entry := range entries {
			path := join(dir, entry.Name())
			if _, held := t.seen[dir].find(entry.Name()); held || len(paths) >= maxLeftOut || !withIgnored && t.isIgnored(dir, entry) {
				continue
			}
			found, stamp, _, _ := f.stat(entry.Name())
			if !entry.IsDir() {
				if found.Kind != tree.Folder && found.Size > 0 && t.touched(stamp) {
					paths = append(paths, path)
				}
				continue
			}
			// A rename sets a folder's ctime alone, and nothing of the files in it.
			moved := t.seen[path] == nil && t.touched(stamp) && stamp.Changed > stamp.Modified
			below, err := f.open(entry.Name(), false)
			if err != nil || moved || entry.Name() == ".git" {
				paths = append(paths, path+"/")
			} else {
				visit(below, path)
			}
			if err == nil {
				below.close()
			}
		}
	}
	visit(top, ".")
	return paths
}
