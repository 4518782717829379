// Package snapshot is the one scanner of trees on disk, for local approvals and remote runs alike. It
// scans a folder, copies it, sends the blobs that a server lacks, and brings a folder from one
// snapshot to another. It follows no symlink and runs no program, so its caller says which paths
// count. The stored format is in package tree.
package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
)

// A Tree is a folder on disk, and the files that were last seen in it. It is not safe for concurrent use.
type Tree struct {
	Path string
	Root wire.Digest // the digest of those files; zero before the first scan or checkout

	seen  map[string]*listing // by folder
	fresh []wire.Digest       // the blobs that the last scan had not seen before

	// Only a worker's checkout uses these.
	ignores      ignoreCache
	checkedOutAt time.Time // when it was last brought to a snapshot
	untidy       bool      // a rescan has found that a task touched it
}

// A listing is one folder of a tree. The fields are exported for the cache file.
type listing struct {
	Files  seenFiles
	Digest wire.Digest
	blob   []byte       // nil unless a scan has made it of these files
	below  []tree.Entry // its folders
	mode   events.Mode  // zero if it is not known
}

// sameEntries reports whether a listing has a blob that would do for another too.
func (l *listing) sameEntries(other *listing) bool {
	same := func(a, b tree.Entry) bool { return a.Name == b.Name && a.Same(b) }
	return l != nil && l.blob != nil && slices.EqualFunc(l.below, other.below, same) &&
		slices.EqualFunc(l.Files, other.Files, func(a, b seenFile) bool { return same(a.Entry, b.Entry) })
}

type seenFile struct {
	tree.Entry
	Stamp files.Stamp // zero if the content must be read again
	mode  events.Mode // zero for a symlink
}

// seenFiles is sorted by name.
type seenFiles []seenFile

func byName(f seenFile, name string) int { return strings.Compare(f.Name, name) }

func (l *listing) find(name string) (seenFile, bool) {
	if l != nil {
		if i, ok := slices.BinarySearchFunc(l.Files, name, byName); ok {
			return l.Files[i], true
		}
	}
	return seenFile{}, false
}

// Paths returns the paths of the files that the tree holds.
func (t *Tree) Paths() (paths []string) {
	for dir, l := range t.seen {
		for _, f := range l.Files {
			paths = append(paths, join(dir, f.Name))
		}
	}
	return paths
}

// Entries yields the path and the entry of each file and symlink that the tree holds, in no order.
func (t *Tree) Entries() iter.Seq2[string, tree.Entry] {
	return func(yield func(string, tree.Entry) bool) {
		for dir, l := range t.seen {
			for _, f := range l.Files {
				if !yield(join(dir, f.Name), f.Entry) {
					return
				}
			}
		}
	}
}

// Symlinks returns the paths of the symlinks that the tree holds.
func (t *Tree) Symlinks() (paths []string) {
	for dir, l := range t.seen {
		for _, f := range l.Files {
			if f.Kind == tree.Symlink {
				paths = append(paths, join(dir, f.Name))
			}
		}
	}
	return paths
}

// Folders returns the paths of the folders that the tree holds.
func (t *Tree) Folders() iter.Seq[string] { return maps.Keys(t.seen) }

// Has reports whether the tree holds a file.
func (t *Tree) Has(file string) bool {
	_, ok := t.seen[path.Dir(file)].find(path.Base(file))
	return ok
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func split(file string) (dir, name string) {
	if i := strings.LastIndexByte(file, '/'); i >= 0 {
		return file[:i], file[i+1:]
	}
	return ".", file
}

// Scan makes the tree of the files at some clean, relative paths, and skips a path that has no file
// or symlink. It reads only the files whose stamp has changed, and none if the tree is too large to
// be stored. It reports whether [Tree.Cache] now has anything new.
func (t *Tree) Scan(ctx context.Context, paths []string) (changed bool, err error) {
	return t.scan(ctx, paths, func(folders map[string]*listing) error { return checkSize(t.Path, folders) })
}

// ScanUnlimited is [Tree.Scan] for a caller that needs the digest even of a tree too large to be stored.
func (t *Tree) ScanUnlimited(ctx context.Context, paths []string) error {
	_, err := t.scan(ctx, paths, func(map[string]*listing) error { return nil })
	return err
}

// Without returns the tree of the last scan, less some files. It reads nothing.
func (t *Tree) Without(paths []string) *Tree {
	leftOut := map[string]bool{}
	for _, path := range paths {
		leftOut[path] = true
	}
	s := scan{now: map[string]*listing{}}
	for dir, l := range t.seen {
		kept := slices.DeleteFunc(slices.Clone(l.Files), func(f seenFile) bool { return leftOut[join(dir, f.Name)] })
		s.now[dir] = &listing{Files: kept, mode: l.mode}
	}
	fresh := s.seal()
	return &Tree{Path: t.Path, Root: s.now["."].Digest, seen: s.now, fresh: fresh}
}

// scan calls admit once it knows the files' sizes, before it reads any.
func (t *Tree) scan(ctx context.Context, paths []string, admit func(map[string]*listing) error) (changed bool, err error) {
	top, err := openTop(t.Path)
	if err != nil {
		return false, err
	}
	defer top.close()
	s := scan{began: time.Now(), before: t.seen, now: map[string]*listing{".": {}}}
	for _, file := range paths {
		dir, name := split(file)
		for above := dir; s.now[above] == nil; above, _ = split(above) {
			s.now[above] = new(listing)
		}
		s.now[dir].Files = append(s.now[dir].Files, seenFile{Entry: tree.Entry{Name: name}})
	}
	if err := eachFolder(ctx, top, slices.Collect(maps.Keys(s.now)), s.absent, s.stat); err != nil {
		return false, err
	}
	if err := admit(s.now); err != nil {
		return false, err
	}
	var stale []string
	for dir, l := range s.now {
		if slices.ContainsFunc(l.Files, unread) {
			stale = append(stale, dir)
		}
	}
	if err := eachFolder(ctx, top, stale, s.absent, s.hash); err != nil {
		return false, err
	}
	t.fresh = s.seal()
	t.seen, t.Root = s.now, s.now["."].Digest
	return len(stale)+len(t.fresh) > 0, nil
}

// A scan is one pass over a tree. Both maps are by folder.
type scan struct {
	began       time.Time
	before, now map[string]*listing
}

// unread reports whether a scan has yet to hash a file.
func unread(f seenFile) bool { return f.Blobs == nil && f.Size > 0 }

// eachFolder works on several folders at once. It calls absent for one that is gone.
func eachFolder(ctx context.Context, top folder, dirs []string, absent func(string) error, work func(folder, string) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	run := func() error {
		for i := int(next.Add(1)) - 1; i < len(dirs) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
			f, err := top.open(dirs[i], false)
			if gone(err) {
				err = absent(dirs[i])
			} else if err == nil {
				err = work(f, dirs[i])
				f.close()
			}
			if err != nil {
				return fmt.Errorf("in %s: %w", dirs[i], err)
			}
		}
		return ctx.Err()
	}
	for range min(runtime.GOMAXPROCS(0), 8, len(dirs)) - 1 {
		group.Go(func() error { return panics.Catch("scanning files", run) })
	}
	err := run()
	return cmp.Or(group.Wait(), err)
}

func (s *scan) absent(dir string) error {
	s.now[dir].Files = nil
	return nil
}

// stat looks up one folder's files, and keeps the blobs of those whose stamp has not changed.
func (s *scan) stat(f folder, dir string) error {
	l := s.now[dir]
	_, _, permissions, err := f.stat(".")
	if err != nil {
		return err
	}
	l.mode = modeOf(permissions, tree.Folder)
	slices.SortFunc(l.Files, func(a, b seenFile) int { return byName(a, b.Name) })
	listed := slices.CompactFunc(l.Files, func(a, b seenFile) bool { return a.Name == b.Name })
	l.Files = listed[:0]
	for _, file := range listed {
		e, stamp, permissions, err := f.stat(file.Name)
		if err != nil {
			return err
		}
		if e.Kind == 0 || e.Kind == tree.Folder {
			continue
		}
		if old, ok := s.before[dir].find(e.Name); ok && old.Stamp == stamp && old.Kind == e.Kind && old.Size == e.Size {
			e.Blobs = old.Blobs
		}
		file = seenFile{Entry: e, mode: modeOf(permissions, e.Kind)}
		if stamp.Settled(s.began) {
			file.Stamp = stamp
		}
		l.Files = append(l.Files, file)
	}
	return nil
}

func (s *scan) hash(f folder, dir string) error {
	var buf []byte
	for i := range s.now[dir].Files {
		if file := &s.now[dir].Files[i]; unread(*file) {
			if int64(len(buf)) <= min(file.Size, tree.BlobBytes) {
				buf = bufferFor(file.Size)
			}
			if err := f.hash(&file.Entry, buf); err != nil {
				return err
			}
		}
	}
	return nil
}

// seal makes each folder's blob, the deepest first, and returns the blobs that are new.
func (s *scan) seal() (fresh []wire.Digest) {
	dirs := slices.Sorted(maps.Keys(s.now))
	dirs = slices.Insert(slices.DeleteFunc(dirs, func(dir string) bool { return dir == "." }), 0, ".")
	below := map[string][]tree.Entry{}
	for _, dir := range slices.Backward(dirs) {
		l, old := s.now[dir], s.before[dir]
		if len(l.Files)+len(below[dir]) == 0 && dir != "." {
			delete(s.now, dir)
			continue
		}
		l.below = below[dir]
		if old.sameEntries(l) {
			l.blob, l.Digest = old.blob, old.Digest
		} else {
			entries := slices.Grow(slices.Clone(l.below), len(l.Files))
			for _, f := range l.Files {
				entries = append(entries, f.Entry)
			}
			l.blob = tree.FormatFolder(entries)
			l.Digest = tree.SumBlob(l.blob)
		}
		parent, name := split(dir)
		below[parent] = append(below[parent], tree.Entry{Name: name, Kind: tree.Folder, Blobs: []wire.Digest{l.Digest}})
		if old != nil && old.Digest == l.Digest {
			continue
		}
		fresh = append(fresh, l.Digest)
		for _, f := range l.Files {
			if was, _ := old.find(f.Name); !was.Same(f.Entry) {
				fresh = append(fresh, f.Blobs...)
			}
		}
	}
	return fresh
}
