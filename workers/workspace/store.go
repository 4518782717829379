package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

const (
	// largeBytes is the size past which a file is not stored, in a tree that is too large for a snapshot.
	largeBytes = 1 << 20
	// unstoredBytes is the largest file that [ReadUnstored] returns.
	unstoredBytes = 16 << 20
)

// Store sends the files to the server as a snapshot, for a person to review. It reads each file once
// for both the snapshot and the digest, so the review is of exactly the bytes that the digest covers.
//
// It leaves out the files that may hold credentials, since the server's snapshots are printed and
// backed up. A tree that is too large goes without its large files, and failing that, not at all.
func (e Exact) Store(ctx context.Context, to tree.Server) (prepared wire.Prepared, err error) {
	dir, err := os.OpenRoot(e.Root)
	if err != nil {
		return prepared, err
	}
	defer dir.Close()
	inGit, large, err := e.list(ctx, dir)
	if err != nil {
		return prepared, fmt.Errorf("reading the working tree of %s: %w", e.Root, err)
	}
	files := tree.Files{}
	all, digest, err := e.read(ctx, func(f events.File, content io.Reader) (err error) {
		if large[f.Path] > 0 {
			_, err = io.Copy(io.Discard, content)
		} else {
			files[f.Path], err = tree.NewEntry(tree.KindOf(f), content, nil)
		}
		return err
	}, nil)
	if err != nil {
		return prepared, err
	}
	prepared.Tree = digest
	for _, f := range all {
		_, shared := slices.BinarySearch(inGit, f.Path)
		private := !shared && !f.Symlink && (slices.Contains(e.Settings, f.Path) || namedLikeDotenv(f.Path))
		if private || large[f.Path] > 0 {
			size := max(large[f.Path], files[f.Path].Size)
			prepared.Unstored.Files = append(prepared.Unstored.Files, wire.UnstoredFile{File: f, Size: size, Private: private})
			delete(files, f.Path)
		}
	}
	prepared.Snapshot, err = e.send(ctx, dir, files, to)
	if wire.Is(err, wire.LimitExceeded) {
		return wire.Prepared{Tree: digest, Unstored: wire.Unstored{All: "it could not be stored: " + wire.AsError(err).Message}}, nil
	}
	return prepared, err
}

// list returns the sorted paths that git tracks or does not ignore. If the working tree has more
// bytes than a snapshot takes, it also returns the size of each large file.
func (e Exact) list(ctx context.Context, dir *os.Root) (inGit []string, large map[string]int64, err error) {
	paths, err := files.Paths(ctx, dir, e.Git, e.Include)
	if e.Git != nil && len(e.Include) == 0 {
		inGit = paths
	} else if e.Git != nil && err == nil {
		inGit, err = files.Paths(ctx, dir, e.Git, nil)
	}
	var total int64
	large = map[string]int64{}
	for _, file := range paths {
		info, err := dir.Lstat(file)
		if err != nil {
			continue // Git lists deleted files too.
		}
		total += info.Size()
		if info.Size() > largeBytes {
			large[file] = info.Size()
		}
	}
	if total <= tree.MaxBytes {
		clear(large)
	}
	return inGit, large, err
}

func namedLikeDotenv(file string) bool {
	return strings.HasSuffix(file, ".env") || strings.HasPrefix(path.Base(file), ".env.")
}

func (e Exact) send(ctx context.Context, dir *os.Root, entries tree.Files, to tree.Server) (wire.Digest, error) {
	if err := snapshot.CheckSize(e.Root, entries); err != nil {
		return wire.Digest{}, err
	}
	root, err := entries.Send(ctx, to, func(path string) (io.ReadCloser, error) {
		_, content, err := files.Open(dir, path)
		return content, err
	})
	if snapshot.Changed(err) || errors.Is(err, files.ErrNoFile) {
		err = wire.Errorf(wire.Conflict, "the working tree of %s changed while it was stored for review (%v): ask again once nothing writes to it", e.Root, err)
	}
	return root, err
}

// ReadUnstored returns the content of a file that [Exact.Store] left out, if it is still the same.
func ReadUnstored(root string, f wire.UnstoredFile) ([]byte, error) {
	if f.Size > unstoredBytes {
		return nil, wire.Errorf(wire.LimitExceeded, "%s is not stored, and is too large to print: read it in %s. Its SHA-256 must be %s", f.Path, root, f.Digest)
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	changed := wire.Errorf(wire.Conflict, "%s is no longer as it was when approval was asked for: reject the request, and ask again", f.Path)
	_, file, err := files.Open(dir, f.Path)
	if errors.Is(err, files.ErrNoFile) {
		return nil, changed
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, f.Size+1))
	if err == nil && events.Hash(content) != f.Digest {
		return nil, changed
	}
	return content, err
}
