package tree

import (
	"context"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Files is a tree in the making: the entry of each file and symlink, by path. It is for content that
// is in memory or is stored already. Package snapshot makes the tree of a folder on disk.
type Files map[string]Entry

// Memory is a [Source] that holds its blobs itself.
type Memory map[wire.Digest][]byte

// Add keeps the blobs of some content, and returns its entry, with no name yet.
func (m Memory) Add(kind Kind, content []byte) Entry {
	e := Entry{Kind: kind, Size: int64(len(content))}
	for blob := range slices.Chunk(content, BlobBytes) {
		e.Blobs = append(e.Blobs, m.keep(blob))
	}
	return e
}

func (m Memory) keep(blob []byte) wire.Digest {
	digest := SumBlob(blob)
	m[digest] = blob
	return digest
}

// Fetch implements [Source].
func (m Memory) Fetch(_ context.Context, digests []wire.Digest) ([][]byte, error) {
	blob, ok := m[digests[0]]
	if !ok {
		return nil, wire.Errorf(wire.NotFound, "there is no blob %s", digests[0])
	}
	return [][]byte{blob}, nil
}

// Seal puts the blobs of the tree's folders in memory, and returns its root. Where one path is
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
	return folders.keep(FormatFolder(entries))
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
