package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/files"
)

// A folder is an open directory. All file I/O of this package goes through one, a single name at
// a time and never through a symlink: os.Root would follow one that stays inside, such as to .git.
type folder int

const noFollow = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK

func openTop(path string) (folder, error) {
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return folder(fd), pathError("open", path, err)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// cause drops the path from an error, where that is a temporary name that would mean nothing to a person.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (f folder) close() { unix.Close(int(f)) }

// open returns the folder at a slash-separated path below f. With create, it makes what is missing.
func (f folder) open(path string, create bool) (folder, error) {
	if !create {
		return f.openWith(path, nil)
	}
	return f.openWith(path, func(string) uint32 { return permissionsOf(0, tree.Folder) })
}

// openWith is open for a caller that chooses each new folder's permissions. With nil it makes none.
func (f folder) openWith(path string, create func(dir string) uint32) (folder, error) {
	at, rest := f, len(path)+1
	for name := range strings.SplitSeq(path, "/") {
		rest -= len(name) + 1
		fd, err := unix.Openat(int(at), name, unix.O_DIRECTORY|noFollow, 0)
		if create != nil && errors.Is(err, unix.ENOENT) {
			err = unix.Mkdirat(int(at), name, create(path[:len(path)-rest]))
			if err == nil || errors.Is(err, unix.EEXIST) {
				fd, err = unix.Openat(int(at), name, unix.O_DIRECTORY|noFollow, 0)
			}
		}
		if at != f {
			at.close()
		}
		at = folder(fd)
		if err != nil {
			return at, pathError("open", path, err)
		}
	}
	return at, nil
}

// ErrChanged says that a file no longer has the content that it was first read with.
var ErrChanged = errors.New("it changed while it was being read")

// Changed reports whether an error means that a file was being written while it was read, so that
// a new scan may well succeed.
func Changed(err error) bool { return errors.Is(err, ErrChanged) || gone(err) }

// gone reports whether an error means that a path, or a folder on the way to it, is not there.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// stat returns an entry with no blobs yet. Its kind is zero if nothing is there, and a folder's
// for anything that is neither a file nor a symlink.
func (f folder) stat(name string) (e tree.Entry, s files.Stamp, mode uint32, err error) {
	var st unix.Stat_t
	if err := unix.Fstatat(int(f), name, &st, unix.AT_SYMLINK_NOFOLLOW); gone(err) {
		return e, s, 0, nil
	} else if err != nil {
		return e, s, 0, pathError("stat", name, err)
	}
	e = tree.Entry{Name: name, Kind: tree.Folder, Size: st.Size}
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		e.Kind = tree.Symlink
	case kind == unix.S_IFREG && st.Mode&0o100 != 0:
		e.Kind = tree.Executable
	case kind == unix.S_IFREG:
		e.Kind = tree.File
	}
	s = files.NewStamp(&st)
	mode = s.Mode & 0o777
	s.Mode, s.Size = 0, 0 // The cache file has no room for these, and neither changes without the ctime.
	return e, s, mode, nil
}

// statPath is stat for a path below f. What cannot be looked at is not found.
func (f folder) statPath(path string) (s files.Stamp, found bool) {
	dir, name := split(path)
	parent, err := f.open(dir, false)
	if err != nil {
		return s, false
	}
	defer parent.close()
	e, s, _, _ := parent.stat(name)
	return s, e.Kind != 0
}

// read hands over an entry's blobs from an index on, for as long as yield wants more. Each is in
// buf's memory, which must be as large as [bufferFor] makes it.
func (f folder) read(e tree.Entry, from int, buf []byte, yield func([]byte) bool) error {
	if e.Kind == tree.Symlink {
		n, err := unix.Readlinkat(int(f), e.Name, buf)
		if err == nil {
			yield(buf[:n])
		} else if errors.Is(err, unix.EINVAL) { // It is no longer a symlink.
			err = ErrChanged
		}
		return pathError("readlink", e.Name, err)
	}
	fd, err := unix.Openat(int(f), e.Name, unix.O_RDONLY|noFollow, 0)
	if err != nil {
		return pathError("open", e.Name, err)
	}
	defer unix.Close(fd)
	for i := from; e.BlobSize(i) > 0; i++ {
		blob := buf[:e.BlobSize(i)]
		for done := 0; done < len(blob); {
			n, err := unix.Pread(fd, blob[done:], int64(i)*tree.BlobBytes+int64(done))
			if n == 0 && err == nil || errors.Is(err, unix.EISDIR) { // It has shrunk, or a folder has taken its place.
				err = ErrChanged
			}
			if err != nil {
				return pathError("read", e.Name, err)
			}
			done += n
		}
		if !yield(blob) {
			break
		}
	}
	return nil
}

// verifiedBlobs returns a function that reads the next of an entry's blobs at each call, and fails
// with ErrChanged if the file has another. Each blob is valid until the next call.
func (f folder) verifiedBlobs(e tree.Entry) func() ([]byte, error) {
	buf, index := bufferFor(e.Size), 0
	return func() (blob []byte, err error) {
		err = f.read(e, index, buf, func(read []byte) bool {
			blob = read
			return false
		})
		if err == nil && tree.SumBlob(blob) != e.Blobs[index] {
			err = ErrChanged
		}
		index++
		return blob, err
	}
}

// bufferFor returns room for one blob of a file. It has a byte to spare,
// so that a symlink that has grown is not taken for the old one.
func bufferFor(size int64) []byte { return make([]byte, min(size, tree.BlobBytes)+1) }

// hash fills in an entry's blobs.
func (f folder) hash(e *tree.Entry, buf []byte) error {
	e.Blobs = nil
	return f.read(*e, 0, buf, func(blob []byte) bool {
		e.Blobs = append(e.Blobs, tree.SumBlob(blob))
		return true
	})
}

// withFile opens a name for as long as use runs.
func (f folder) withFile(name string, use func(*os.File) error) error {
	fd, err := unix.Openat(int(f), name, unix.O_RDONLY|noFollow, 0)
	if err != nil {
		return pathError("open", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	return use(file)
}

func (f folder) list() (entries []fs.DirEntry, err error) {
	err = f.withFile(".", func(file *os.File) (err error) {
		entries, err = file.ReadDir(0)
		return err
	})
	return entries, err
}
