// Package checkedfs keeps one SQLite database on disk, and checks every page that SQLite reads.
//
// SQLite keeps no checksums. A flipped bit in an index makes it answer, with no error, that a row
// does not exist. Here such a read fails instead. The package knows nothing of what the pages hold.
//
// The file stays an ordinary database, which other programs can read. Each page ends with four
// reserved bytes: the CRC-32C of the rest, seeded with the page's number.
package checkedfs

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"

	"modernc.org/sqlite/vfs"
)

// ErrDamaged marks a page that is not what was written, or that the disk cannot read.
var ErrDamaged = errors.New("damaged")

// ErrUnchecked marks an ordinary SQLite database, whose pages have no checksums.
var ErrUnchecked = errors.New("the database has no checksums")

// databaseName is the only name that SQLite sees, so its limit on a path's length does not apply.
const databaseName = "db"

// An FS is the files of one database. It serves one connection at a time, since a file system
// that is written in Go cannot share the index of a write-ahead log.
type FS struct {
	path         string
	name         string // under which SQLite knows this file system
	registration *vfs.FS

	mu      sync.Mutex
	damage  error // the first that was found
	failure error // the latest error of the operating system
}

// Open makes the database at path known to SQLite, and creates it if there is none.
func Open(path string) (*FS, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		err = create(path)
	} else if err == nil && lacksChecksums(path) {
		err = ErrUnchecked
	}
	if err != nil {
		return nil, err
	}
	f := &FS{path: path}
	f.name, f.registration, err = vfs.Register(files{f})
	return f, err
}

func create(path string) error {
	// A write-ahead log that has lost its database must not be applied to the new one.
	if err := Remove(path); err != nil {
		return err
	}
	return os.WriteFile(path, firstPage(), 0o600)
}

// Remove deletes a database that is not open.
func Remove(path string) error {
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// DSN returns the data source name for the driver "sqlite". More parameters may be appended.
func (f *FS) DSN() string {
	return "file:" + databaseName + "?vfs=" + f.name + "&_pragma=locking_mode(EXCLUSIVE)"
}

// Close must follow the closing of the connection.
func (f *FS) Close() error { return f.registration.Close() }

// WALBytes returns the size of the write-ahead log.
func (f *FS) WALBytes() int64 {
	info, err := os.Stat(f.path + "-wal")
	if err != nil {
		return 0
	}
	return info.Size()
}

// Damage returns an [ErrDamaged] once a read has met damage.
func (f *FS) Damage() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.damage
}

// Failure returns the latest error of the operating system, for which SQLite has only a number.
func (f *FS) Failure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// note keeps an error, if there is one, and returns it.
func (f *FS) note(err error) error {
	if err == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !errors.Is(err, ErrDamaged) {
		f.failure = err
	} else if f.damage == nil {
		f.damage = err
	}
	return err
}

// files is an FS as SQLite uses it.
type files struct{ fs *FS }

func (f files) path(name string) string { return f.fs.path + strings.TrimPrefix(name, databaseName) }

func (f files) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	mode := os.O_RDWR
	if flags&vfs.OpenMainDB == 0 {
		mode |= os.O_CREATE
	}
	opened, err := os.OpenFile(f.path(name), mode, 0o600)
	if err != nil {
		return nil, 0, f.fs.note(err)
	}
	plain := file{opened, f.fs}
	switch {
	case flags&vfs.OpenMainDB != 0:
		return &mainFile{file: plain}, flags, nil
	case flags&vfs.OpenWAL != 0:
		return &walFile{file: plain, sums: map[int64]uint32{}}, flags, nil
	}
	return plain, flags, nil
}

func (f files) Delete(name string, _ bool) error { return os.Remove(f.path(name)) }

func (f files) Access(name string, _ vfs.AccessFlag) (bool, error) {
	_, err := os.Stat(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, f.fs.note(err)
}

func (files) FullPathname(name string) (string, error) { return name, nil }
