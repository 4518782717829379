package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// MaxFileBytes bounds a file read through a [Watch].
const MaxFileBytes = 16 << 20

// ErrTooLarge is the error for a file of more than [MaxFileBytes].
var ErrTooLarge = fmt.Errorf("larger than the limit of %d MiB for a config file", MaxFileBytes>>20)

// A Watch reads files and remembers each answer, absences included, so that whatever was derived
// from them can be revalidated with one stat for each. It follows symlinks.
// The zero Watch is ready, and its methods are safe for concurrent use.
type Watch struct {
	// Confine, if set, says which files and folders may be read. The others seem to be missing.
	Confine func(path string) bool

	mu     sync.Mutex
	probes []probe
	absent map[string]*absences // by folder
	// Openings reports these.
	wanted   map[string]bool // the paths that were asked for and found missing
	listings []listing
}

// A probe is one question that a watch has asked about a path, with the stamp that the path had then.
type probe struct {
	path  string
	stamp Stamp
	racy  bool // the file was so new that it could change and keep the stamp
	link  bool // a symlink at path is not followed
	// same repeats the question, when the stamp cannot settle it. Nil means the stamp is the answer.
	same func() bool
}

// absences are the names that a folder lacks. As long as the folder keeps its stamp, none has appeared.
type absences struct {
	paths []string
	stamp Stamp // zero if it cannot be relied on
}

// stillMissing reports whether none of the names has appeared.
func (a *absences) stillMissing(dir string) bool {
	now := stampOf(dir)
	if now == a.stamp && now != (Stamp{}) {
		return true
	}
	// A symlink that leads nowhere can come to lead somewhere, with no change to its folder.
	reliable := !now.racy()
	for _, path := range a.paths {
		if stampAt(path, true) != (Stamp{}) {
			reliable = false
			if stampOf(path) != (Stamp{}) {
				return false
			}
		}
	}
	a.stamp = Stamp{}
	if reliable {
		a.stamp = now
	}
	return true
}

// Read returns a regular file's content and whether it is executable.
// The error for a missing file is [fs.ErrNotExist].
func (w *Watch) Read(path string) (content []byte, executable bool, err error) {
	if w.Confine != nil && !w.Confine(path) {
		w.Entry(path)
		return nil, false, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	before := stampOf(path)
	if before == (Stamp{}) {
		return nil, false, w.missing(path)
	}
	racy := before.racy()
	content, err = readRegular(path)
	failed := err != nil
	w.add(probe{path: path, stamp: before, racy: racy, same: func() bool {
		now, err := readRegular(path)
		return (err != nil) == failed && bytes.Equal(now, content)
	}})
	return content, before.Mode&0o100 != 0, err
}

func readRegular(path string) ([]byte, error) {
	// O_NONBLOCK keeps a FIFO from stopping the open.
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	content, err := io.ReadAll(io.LimitReader(f, MaxFileBytes+1))
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("%s is %w", path, ErrTooLarge)
	}
	return content, err
}

// List returns the sorted names in dir that keep accepts; a nil keep accepts all.
// Other names may come and go without changing the watch. A missing folder has no names.
func (w *Watch) List(dir string, keep func(name string) bool) ([]string, error) {
	before := stampOf(dir)
	if !before.isDir() || w.Confine != nil && !w.Confine(dir) {
		w.Kind(dir)
		return nil, nil
	}
	racy := before.racy()
	names, err := list(dir, keep)
	found := slices.Clone(names)
	w.mu.Lock()
	w.listings = append(w.listings, listing{dir, keep, found})
	w.mu.Unlock()
	w.add(probe{path: dir, stamp: before, racy: racy, same: func() bool {
		now, _ := list(dir, keep)
		return slices.Equal(now, found)
	}})
	return names, err
}

func list(dir string, keep func(string) bool) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if keep != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !keep(name) })
	}
	slices.Sort(names)
	return names, err
}

// Kind reports whether path exists and whether it is a folder. Changes to a folder's entries do
// not change the watch; any change to a file does, without the file being read.
func (w *Watch) Kind(path string) (exists, isDir bool) {
	s := stampOf(path)
	switch {
	case s == Stamp{}:
		_ = w.missing(path)
		return false, false
	case s.isDir():
		w.add(probe{path: path, stamp: s, same: func() bool { return true }})
	default:
		w.add(probe{path: path, stamp: s})
	}
	return true, s.isDir()
}

// Entry is [Watch.Kind] for a path that may itself be a symlink, which it does not follow.
func (w *Watch) Entry(path string) (isDir bool) {
	p := probe{path: path, stamp: stampAt(path, true), link: true}
	if p.stamp.isDir() {
		p.same = func() bool { return true }
	}
	w.add(p)
	return p.stamp.isDir()
}

// missing remembers that a path is missing, and returns the error for reading it. It watches only the
// topmost missing folder above it, since nothing below that can appear first.
func (w *Watch) missing(path string) error {
	top := path
	for parent := filepath.Dir(top); parent != top && stampOf(parent) == (Stamp{}); parent = filepath.Dir(top) {
		top = parent
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.absent == nil {
		w.absent, w.wanted = map[string]*absences{}, map[string]bool{}
	}
	w.wanted[path] = true
	a := cmp.Or(w.absent[filepath.Dir(top)], new(absences))
	if !slices.Contains(a.paths, top) {
		w.absent[filepath.Dir(top)] = &absences{paths: append(a.paths, top)}
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrPermission) {
		return err
	}
	return &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
}

func (w *Watch) add(p probe) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.probes = append(w.probes, p)
}

// Unchanged reports whether every question asked so far would get the same answer now, from the
// same inodes: a file replaced by an equal one has changed, since mounts follow the inode.
func (w *Watch) Unchanged() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for dir, a := range w.absent {
		if !a.stillMissing(dir) {
			return false
		}
	}
	for i := range w.probes {
		p := &w.probes[i]
		now := stampAt(p.path, p.link)
		if now == p.stamp && !p.racy {
			continue
		}
		racy := now.racy()
		if p.same == nil || now.ID != p.stamp.ID || now.Mode != p.stamp.Mode || !p.same() {
			return false
		}
		p.stamp, p.racy = now, racy
	}
	return true
}
