package workspace

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

const (
	// largeBytes is the size past which a file is not stored, in a tree that is too large for a snapshot.
	largeBytes = 1 << 20
	// unstoredBytes is the largest file that [ReadUnstored] returns.
	unstoredBytes = 16 << 20
)

// Store sends the tree to the server as a snapshot, for a person to review. The snapshot and the
// state come from one scan, so the review is of exactly the bytes that an approval covers.
//
// It leaves out the files that may hold credentials, since the server's snapshots are printed and backed up. If the
// tree is too large, it leaves out the large files too. If that is not enough, it stores nothing.
func (e Exact) Store(ctx context.Context, to transfer.Server) (State, Stored, error) {
	scanned, err := e.scan(ctx)
	if err != nil {
		return State{}, Stored{}, err
	}
	state, err := e.stateOf(scanned, e.Repo.Common)
	if err != nil {
		return State{}, Stored{}, err
	}
	unstored, err := e.unstoredFiles(ctx, scanned)
	if err != nil {
		return State{}, Stored{}, err
	}
	var leftOut []string
	for _, f := range unstored {
		leftOut = append(leftOut, f.Path)
	}
	rest := scanned.Without(leftOut)
	err = rest.CheckSize()
	if err == nil {
		err = rest.Send(ctx, to)
	}
	switch {
	case wire.Is(err, wire.LimitExceeded):
		return state, Stored{Unstored: wire.Unstored{All: "it could not be stored: " + wire.AsError(err).Message}}, nil
	case snapshot.Changed(err):
		return State{}, Stored{}, e.treeError(err)
	}
	return state, Stored{Snapshot: rest.Root, Unstored: wire.Unstored{Files: unstored}}, err
}

// Stored says how much of a tree the server has for its review.
type Stored struct {
	Snapshot wire.Digest // zero if no file was stored
	Unstored wire.Unstored
}

// unstoredFiles returns the files that [Exact.Store] leaves out, by path.
func (e Exact) unstoredFiles(ctx context.Context, scanned *snapshot.Tree) (unstored []wire.UnstoredFile, err error) {
	var inGit []string
	if e.Git != nil {
		inGit, err = e.paths(ctx, nil)
		if err != nil {
			return nil, err
		}
	}
	var total int64
	for _, entry := range scanned.Entries() {
		total += entry.Size
	}
	for name, entry := range scanned.Entries() {
		_, shared := slices.BinarySearch(inGit, name)
		private := !shared && entry.Kind != tree.Symlink && (slices.Contains(e.Settings, name) || namedLikeDotenv(name))
		large := total > tree.MaxBytes && entry.Size > largeBytes
		if !private && !large {
			continue
		}
		file, err := scanned.Describe(name)
		if err != nil {
			return nil, e.treeError(err)
		}
		unstored = append(unstored, wire.UnstoredFile{File: file, Size: entry.Size, Private: private})
	}
	slices.SortFunc(unstored, func(a, b wire.UnstoredFile) int { return events.ByPath(a.File, b.File) })
	return unstored, nil
}

func namedLikeDotenv(file string) bool {
	return strings.HasSuffix(file, ".env") || strings.HasPrefix(path.Base(file), ".env.")
}

// ReadUnstored returns the content of a file that [Exact.Store] left out, if it is still the same.
func ReadUnstored(root string, f wire.UnstoredFile) ([]byte, error) {
	if f.Size > unstoredBytes {
		return nil, wire.Errorf(wire.LimitExceeded, "%s is not stored, and is too large to print: read it in %s. Its SHA-256 must be %s", f.Path, root, f.Digest)
	}
	content, err := readFile(root, f.Path, f.Size)
	if errors.Is(err, files.ErrNoFile) || errors.Is(err, errTooLong) || err == nil && events.Hash(content) != f.Digest {
		return nil, wire.Errorf(wire.Conflict, "%s is no longer as it was when approval was asked for: reject the request, and ask again", f.Path)
	}
	return content, err
}
