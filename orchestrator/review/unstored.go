package review

import (
	"slices"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// Unstored compares the files that were left out of a request's snapshot with those left out of the snapshot that it is
// compared with. They never count as shown, so it lists the unchanged ones too.
//
// It also returns the changes between the two snapshots, less the removal of any file that is still
// there and merely not stored.
func Unstored(before, now []wire.UnstoredFile, changes []tree.Change) (files []wire.ReviewedFile, stored []tree.Change) {
	old := map[string]wire.UnstoredFile{}
	for _, f := range before {
		old[f.Path] = f
	}
	unstored := map[string]bool{}
	for _, f := range now {
		file := wire.ReviewedFile{File: f.File, Change: "edited", Size: f.Size, Omitted: wire.OmittedUnstored}
		was, known := old[f.Path]
		file.Path, file.WasExecutable = display.Path(f.Path), was.Executable
		if !known {
			file.Change = "added"
		} else if was.File == f.File {
			file.Change = "unchanged"
		}
		if f.Private {
			file.Omitted = wire.OmittedPrivate
		}
		files, unstored[f.Path] = append(files, file), true
		delete(old, f.Path)
	}
	stored = slices.DeleteFunc(changes, func(c tree.Change) bool { return unstored[c.Path()] })
	for _, c := range stored {
		delete(old, c.Path())
	}
	for _, f := range before {
		if _, removed := old[f.Path]; removed {
			file := wire.ReviewedFile{Change: "removed"}
			file.Path = display.Path(f.Path)
			files = append(files, file)
		}
	}
	return files, stored
}

// Whole returns a comparison that shows all of one file which is not stored.
func Whole(f wire.UnstoredFile, content []byte) Comparison {
	blobs := tree.Memory{}
	return Comparison{Blobs: blobs, Changes: []tree.Change{{Dir: ".", To: keep(blobs, f.File, content)}}}
}
