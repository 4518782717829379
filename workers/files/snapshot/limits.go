package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// CheckSize returns an error if the tree has too many files or bytes to be stored.
func (t *Tree) CheckSize() error { return checkSize(t.Path, t.seen) }

// checkSize names the largest files of a tree that is too large, or its fullest folders.
func checkSize(root string, folders map[string]*listing) error {
	var files, size int64
	for _, l := range folders {
		files += int64(len(l.Files))
		for _, f := range l.Files {
			size += f.Size
		}
	}
	if files <= tree.MaxFiles && size <= tree.MaxBytes {
		return nil
	}
	type culprit struct {
		text   string
		weight int64
	}
	var culprits []culprit
	for dir, l := range folders {
		if size <= tree.MaxBytes {
			culprits = append(culprits, culprit{fmt.Sprintf("%s/ (%d files)", dir, len(l.Files)), int64(len(l.Files))})
			continue
		}
		for _, f := range l.Files {
			culprits = append(culprits, culprit{join(dir, f.Name) + " (" + humanize.IBytes(uint64(f.Size)) + ")", f.Size})
		}
	}
	slices.SortFunc(culprits, func(a, b culprit) int { return cmp.Compare(b.weight, a.weight) })
	var largest []string
	for _, c := range culprits[:min(len(culprits), 5)] {
		largest = append(largest, c.text)
	}
	return wire.Errorf(wire.LimitExceeded, "%s has %s in %d files, and a snapshot takes at most %s in %d. Put what tasks do not need in .gitignore; the largest are %s",
		root, humanize.IBytes(uint64(size)), files, humanize.IBytes(tree.MaxBytes), tree.MaxFiles, strings.Join(largest, ", "))
}
