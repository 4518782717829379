package tree

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A Change is a file or a symlink that differs between two trees.
type Change struct {
	Dir      string
	From, To Entry // either may be absent, and neither is a folder
}

// Name returns the last element of the change's path.
func (c Change) Name() string { return cmp.Or(c.To.Name, c.From.Name) }

// Path returns the change's path, from the top of the tree.
func (c Change) Path() string { return path.Join(c.Dir, c.Name()) }

// Removes reports whether the change leaves nothing at its path.
func (c Change) Removes() bool { return c.To.Kind == 0 }

// Diff returns the changes from one tree to another, by folder and name. The zero digest is an
// empty tree. It fetches only the folders that differ, a level at a time.
func Diff(ctx context.Context, source Source, from, to wire.Digest) (changes []Change, err error) {
	type pair struct {
		dir      string
		from, to wire.Digest
	}
	for level, depth := []pair{{".", from, to}}, 0; len(level) > 0 && from != to; depth++ {
		var digests []wire.Digest
		for _, p := range level {
			digests = append(digests, p.from, p.to)
		}
		folders, err := readFolders(ctx, source, digests)
		if err != nil {
			return nil, err
		}
		var next []pair
		for _, p := range level {
			for was, now := range paired(folders[p.from], folders[p.to]) {
				below := pair{dir: path.Join(p.dir, cmp.Or(was.Name, now.Name))}
				if was.Kind == Folder {
					below.from, was = was.Blobs[0], Entry{}
				}
				if now.Kind == Folder {
					below.to, now = now.Blobs[0], Entry{}
				}
				if below.from != below.to {
					next = append(next, below)
				}
				if !was.Same(now) {
					changes = append(changes, Change{p.dir, was, now})
				}
			}
			if depth > MaxDepth || len(changes)+len(next) > 4*MaxFiles {
				return nil, wire.Errorf(wire.LimitExceeded, "the snapshot is too deep or too large")
			}
		}
		level = next
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Dir, b.Dir) })
	return changes, nil
}

func readFolders(ctx context.Context, source Source, digests []wire.Digest) (map[wire.Digest][]Entry, error) {
	digests = slices.DeleteFunc(digests, func(d wire.Digest) bool { return d == wire.Digest{} })
	folders, next := map[wire.Digest][]Entry{}, 0
	for blobs, err := range FetchPacks(ctx, source, digests) {
		if err != nil {
			return nil, err
		}
		for _, blob := range blobs {
			folders[digests[next]], err = ParseFolder(blob)
			if err != nil {
				return nil, err
			}
			next++
		}
	}
	return folders, nil
}

// paired yields the entries of two sorted folders side by side, with a zero one for a missing name.
func paired(a, b []Entry) iter.Seq2[Entry, Entry] {
	return func(yield func(Entry, Entry) bool) {
		for len(a)+len(b) > 0 {
			var x, y Entry
			takeA := len(a) > 0 && (len(b) == 0 || a[0].Name <= b[0].Name)
			if len(b) > 0 && (len(a) == 0 || b[0].Name <= a[0].Name) {
				y, b = b[0], b[1:]
			}
			if takeA {
				x, a = a[0], a[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}
