package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Files is a snapshot in the making: the entry of each file and symlink, by path. It is for content
// that the caller reads itself, or that is stored already. A [Tree] is for a folder on disk.
type Files map[string]Entry

// NewEntry returns the entry of some content, with no name yet. It hands each blob to keep, if that is not nil.
func NewEntry(kind Kind, content io.Reader, keep func(wire.Digest, []byte)) (Entry, error) {
	e := Entry{Kind: kind}
	for {
		blob, err := io.ReadAll(io.LimitReader(content, BlobBytes))
		if err != nil || len(blob) == 0 {
			return e, err
		}
		digest := SumBlob(blob)
		e.Size += int64(len(blob))
		e.Blobs = append(e.Blobs, digest)
		if keep != nil {
			keep(digest, blob)
		}
	}
}

// Memory is a [Source] that holds its blobs itself.
type Memory map[wire.Digest][]byte

// Keep adds a blob.
func (m Memory) Keep(digest wire.Digest, blob []byte) { m[digest] = blob }

// Fetch implements [Source].
func (m Memory) Fetch(_ context.Context, digests []wire.Digest) ([][]byte, error) {
	blob, ok := m[digests[0]]
	if !ok {
		return nil, wire.Errorf(wire.NotFound, "there is no blob %s", digests[0])
	}
	return [][]byte{blob}, nil
}

// Seal puts the blobs of the snapshot's folders in memory, and returns its root. Where one path is
// both a file and a folder, the file stands and what is below it is left out.
func (f Files) Seal(folders Memory) wire.Digest {
	var entries []Entry
	below := map[string]Files{}
	for path, e := range f {
		name, rest, nested := strings.Cut(path, "/")
		if !nested {
			e.Name = name
			entries = append(entries, e)
		} else if f[name].Kind == 0 {
			if below[name] == nil {
				below[name] = Files{}
			}
			below[name][rest] = e
		}
	}
	for name, files := range below {
		entries = append(entries, Entry{Name: name, Kind: Folder, Blobs: []wire.Digest{files.Seal(folders)}})
	}
	blob := FormatFolder(entries)
	root := SumBlob(blob)
	folders.Keep(root, blob)
	return root
}

// Send uploads what the server lacks of the snapshot, and returns its root. It opens only the files
// that are lacking, and fails if one no longer has the content of its entry.
func (f Files) Send(ctx context.Context, to Server, open func(path string) (io.ReadCloser, error)) (wire.Digest, error) {
	folders := Memory{}
	root := f.Seal(folders)
	for range 4 * MaxDepth {
		lacking, err := to.Offer(ctx, wire.Offer{Project: to.Project, Root: root})
		if err != nil || len(lacking.Blobs) == 0 {
			return root, err
		}
		if err := f.upload(ctx, to, lacking.Blobs, folders, open); err != nil {
			return root, err
		}
	}
	return root, errors.New("the server keeps asking for more of the snapshot")
}

func (f Files) upload(ctx context.Context, to Server, digests []wire.Digest, folders Memory, open func(string) (io.ReadCloser, error)) error {
	var sendErr error
	packer := NewPacker(digests, func(blobs [][]byte) {
		if sendErr == nil {
			_, sendErr = to.Upload(ctx, wire.Upload{Project: to.Project, Pack: Pack(blobs)})
		}
	})
	for d, blob := range folders {
		packer.Add(d, blob)
	}
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if sendErr != nil || !packer.Wants(f[path].Blobs...) {
			continue
		}
		content, err := open(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		_, err = NewEntry(f[path].Kind, content, packer.Add)
		content.Close()
		if err == nil && packer.Wants(f[path].Blobs...) {
			err = ErrChanged
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	packer.Flush()
	return sendErr
}

// KindOf returns the kind of a file that is known by its flags.
func KindOf(f events.File) Kind {
	switch {
	case f.Symlink:
		return Symlink
	case f.Executable:
		return Executable
	}
	return File
}
