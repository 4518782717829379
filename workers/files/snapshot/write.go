package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/tree"
)

// create makes a file or a symlink under a name that is free, of the blobs that next returns.
func (f folder) create(name string, e tree.Entry, mode uint32, next func() ([]byte, error)) error {
	if e.Kind == tree.Symlink {
		target, err := next()
		if err != nil {
			return err
		}
		return pathError("symlink", name, unix.Symlinkat(string(target), int(f), name))
	}
	fd, err := unix.Openat(int(f), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|noFollow, mode)
	if err != nil {
		return pathError("create", name, err)
	}
	for range e.Blobs {
		var blob []byte
		for blob, err = next(); err == nil && len(blob) > 0; {
			var n int
			n, err = unix.Write(fd, blob)
			blob = blob[max(n, 0):]
		}
		if err != nil {
			break
		}
	}
	err = errors.Join(err, unix.Close(fd))
	if err != nil {
		_ = f.remove(name) // The first error says more.
	}
	return pathError("write", name, err)
}

// copyTo copies a file or a symlink whose content is that of an entry, and syncs the copy.
func (f folder) copyTo(to folder, name, newName string, e tree.Entry) error {
	_, _, mode, err := f.stat(name)
	err = errors.Join(err, to.remove(newName))
	if err != nil {
		return err
	}
	e.Name = name
	err = to.create(newName, e, mode, f.verifiedBlobs(e))
	if err != nil || e.Kind == tree.Symlink {
		return err
	}
	return errors.Join(to.chmod(newName, mode), to.sync(newName))
}

func (f folder) chmod(name string, mode uint32) error {
	err := f.withFile(name, func(file *os.File) error { return file.Chmod(fs.FileMode(mode)) })
	if errors.Is(err, errors.ErrUnsupported) { // The file system has no permissions.
		return nil
	}
	return err
}

// narrow removes every permission of a folder but the given ones. It keeps the setgid and sticky bits.
func (f folder) narrow(permissions uint32) error {
	return f.withFile(".", func(file *os.File) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if extra := info.Mode().Perm() &^ fs.FileMode(permissions); extra != 0 {
			err = file.Chmod(info.Mode() &^ extra)
		}
		if errors.Is(err, errors.ErrUnsupported) { // The file system has no permissions.
			return nil
		}
		return err
	})
}

// sync makes a file's content, or a folder's names, survive a power loss. A symlink goes with its
// folder, and some file systems cannot sync a folder.
func (f folder) sync(name string) error {
	err := f.withFile(name, (*os.File).Sync)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// remove removes a name that is not a folder, if it is there.
func (f folder) remove(name string) error {
	if err := unix.Unlinkat(int(f), name, 0); !errors.Is(err, unix.ENOENT) {
		return pathError("remove", name, err)
	}
	return nil
}

// removeEmptyFolders removes a folder and those above it, as far as they are empty.
func (f folder) removeEmptyFolders(dir string) { f.removeEmptyFoldersBut(dir, ".") }

// removeEmptyFoldersBut is removeEmptyFolders, but it keeps one folder and those above that.
func (f folder) removeEmptyFoldersBut(dir, kept string) {
	for dir != "." && !strings.HasPrefix(kept+"/", dir+"/") {
		parentDir, name := split(dir)
		parent, err := f.open(parentDir, false)
		if err == nil {
			err = unix.Unlinkat(int(parent), name, unix.AT_REMOVEDIR)
			parent.close()
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return
		}
		dir = parentDir
	}
}

// removeEmptyTree removes a folder, if there is nothing but folders in it and below it.
func (f folder) removeEmptyTree(name string) {
	inner, err := f.open(name, false)
	if err != nil {
		return
	}
	defer inner.close()
	entries, _ := inner.list() // Then it stays, as it does with a file in it.
	for _, entry := range entries {
		inner.removeEmptyTree(entry.Name())
	}
	_ = unix.Unlinkat(int(f), name, unix.AT_REMOVEDIR)
}
