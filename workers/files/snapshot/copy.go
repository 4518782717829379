package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
)

// CopyTo writes the files of the last scan into an empty folder, with the usual permissions. The
// copy is exactly that tree: a file that has changed since fails with an error that [Changed] accepts.
func (t *Tree) CopyTo(ctx context.Context, path string) error {
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	target, err := openTop(path)
	if err != nil {
		return err
	}
	defer target.close()
	missing := func(string) error { return ErrChanged }
	return eachFolder(ctx, top, slices.Collect(maps.Keys(t.seen)), missing, func(from folder, dir string) error {
		to, err := target.open(dir, true)
		if err != nil {
			return err
		}
		defer to.close()
		for _, f := range t.seen[dir].Files {
			if err := to.create(f.Name, f.Entry, permissionsOf(0, f.Kind), from.verifiedBlobs(f.Entry)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Describe returns a file of the last scan with the SHA-256 of its whole content, which a person can
// check with sha256sum. It reads the file again only if that has more than one blob.
func (t *Tree) Describe(path string) (events.File, error) {
	dir, name := split(path)
	f, ok := t.seen[dir].find(name)
	if !ok {
		return events.File{}, fmt.Errorf("the tree of %s has no file %s", t.Path, path)
	}
	file := events.File{Path: path, Executable: f.Kind == tree.Executable, Symlink: f.Kind == tree.Symlink}
	if len(f.Blobs) == 1 {
		file.Digest = f.Blobs[0].String()
		return file, nil
	}
	top, err := openTop(t.Path)
	if err != nil {
		return file, err
	}
	defer top.close()
	parent, err := top.open(dir, false)
	if err != nil {
		return file, err
	}
	defer parent.close()
	hash, next := sha256.New(), parent.verifiedBlobs(f.Entry)
	for range f.Blobs {
		blob, err := next()
		if err != nil {
			return file, fmt.Errorf("%s: %w", path, err)
		}
		hash.Write(blob)
	}
	file.Digest = hex.EncodeToString(hash.Sum(nil))
	return file, nil
}
