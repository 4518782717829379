// Package tree is the format of a set of files, known by their content, and the difference between
// two such sets. It is the only kind of tree, and the digest of its top folder's blob, its root, is the
// digest of the whole. A snapshot is a tree that is stored. The package does no I/O: package snapshot
// reads and writes trees on disk. No path can leave its folder or enter .git.
//
// A tree is made of blobs, each named by its SHA-256. A file is cut into blobs of 1 MiB, and a
// symlink is one blob that holds its target. A folder is one blob, with an entry for each name,
// sorted by bytes. These forms are stored, so they must not change:
//
//	entry = kind (f, x, l or d) | size in decimal | " " | digests in hex, unseparated | " " | name | NUL
//	pack  = S2 block of (length as a uvarint | blob)...
package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/klauspost/compress/s2"

	"github.com/runclerk/runclerk/events/wire"
)

// The limits on a snapshot.
const (
	MaxFiles = 500_000
	MaxBytes = 2 << 30
	MaxDepth = 100

	// BlobBytes is the size of the pieces that a file is cut into.
	BlobBytes = 1 << 20
	// PackBytes is the size past which a pack takes no further blob.
	PackBytes = 1 << 20
	// MaxPackBlobs bounds the blobs of one pack.
	MaxPackBlobs = 4096
	// maxUnpacked leaves room for the blob of a folder with 200,000 names.
	maxUnpacked = 24 << 20
)

// A Kind is what an entry is.
type Kind byte

// The kinds.
const (
	File       Kind = 'f'
	Executable Kind = 'x'
	Symlink    Kind = 'l'
	Folder     Kind = 'd'
)

// An Entry is one name in a folder. The zero Entry is an absent one.
type Entry struct {
	Name  string
	Kind  Kind
	Size  int64 // zero for a folder
	Blobs []wire.Digest
}

// Same reports whether two entries have the same kind and content.
func (e Entry) Same(other Entry) bool {
	return e.Kind == other.Kind && slices.Equal(e.Blobs, other.Blobs)
}

// SumBlob returns a blob's digest, which is its name.
func SumBlob(blob []byte) wire.Digest { return sha256.Sum256(blob) }

// FormatFolder sorts the entries, and returns their blob.
func FormatFolder(entries []Entry) (blob []byte) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		blob = append(strconv.AppendInt(append(blob, byte(e.Kind)), e.Size, 10), ' ')
		for _, d := range e.Blobs {
			blob = hex.AppendEncode(blob, d[:])
		}
		blob = append(append(append(blob, ' '), e.Name...), 0)
	}
	return blob
}

// ParseFolder reads a folder's blob, and refuses any that could not be written safely.
func ParseFolder(blob []byte) (entries []Entry, err error) {
	for len(blob) > 0 {
		line, rest, ended := bytes.Cut(blob, []byte{0})
		e, ok := parseEntry(line)
		if !ended || !ok || len(entries) > 0 && entries[len(entries)-1].Name >= e.Name {
			return nil, wire.Errorf(wire.InvalidRequest, "the snapshot has a malformed or forbidden entry: %.200q", line)
		}
		entries, blob = append(entries, e), rest
	}
	return entries, nil
}

func parseEntry(line []byte) (e Entry, ok bool) {
	const digits = 2 * sha256.Size
	fields := bytes.SplitN(line, []byte(" "), 3)
	if len(fields) < 3 || len(fields[0]) < 2 || len(fields[1])%digits != 0 {
		return e, false
	}
	size, err := strconv.ParseUint(string(fields[0][1:]), 10, 40)
	e = Entry{Name: string(fields[2]), Kind: Kind(line[0]), Size: int64(size), Blobs: make([]wire.Digest, len(fields[1])/digits)}
	for i := range e.Blobs {
		err = errors.Join(err, e.Blobs[i].UnmarshalText(fields[1][i*digits:][:digits]))
	}
	switch e.Kind {
	case File, Executable:
		ok = int64(len(e.Blobs)) == (e.Size+BlobBytes-1)/BlobBytes
	case Symlink:
		ok = len(e.Blobs) == 1 && e.Size > 0 && e.Size < 4096
	case Folder:
		ok = len(e.Blobs) == 1 && e.Size == 0
	}
	return e, ok && err == nil && validName(e.Name)
}

// validName reports whether a name is safe to create. That excludes what macOS and Windows file systems would take for .git.
func validName(name string) bool {
	visible := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, strings.TrimRight(name, ". "))
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.Contains(name, "/") &&
		!strings.EqualFold(visible, ".git") && !strings.EqualFold(visible, "git~1")
}

// BlobSize returns how long a file's or a symlink's blob at an index must be.
func (e Entry) BlobSize(index int) int64 { return min(BlobBytes, e.Size-int64(index)*BlobBytes) }

// Pack compresses blobs into one message.
func Pack(blobs [][]byte) []byte {
	size := 0
	for _, blob := range blobs {
		size += binary.MaxVarintLen32 + len(blob)
	}
	plain := make([]byte, 0, size)
	for _, blob := range blobs {
		plain = append(binary.AppendUvarint(plain, uint64(len(blob))), blob...)
	}
	return s2.Encode(nil, plain) //nolint:staticcheck // S2 is the stored format.
}

// Unpack returns a pack's blobs.
func Unpack(pack []byte) (blobs [][]byte, err error) {
	size, err := s2.DecodedLen(pack)
	if err == nil && size > maxUnpacked {
		return nil, wire.Errorf(wire.LimitExceeded, "a pack of %d MiB is over the limit of %d MiB: a folder has too many files, so ignore it or split it", size>>20, maxUnpacked>>20)
	}
	plain, err := s2.Decode(nil, pack)
	for err == nil && len(plain) > 0 {
		length, n := binary.Uvarint(plain)
		if n <= 0 || length > uint64(len(plain)-n) || len(blobs) >= MaxPackBlobs {
			err = errors.New("its lengths do not add up")
			break
		}
		blobs, plain = append(blobs, plain[n:][:length:length]), plain[n:][length:]
	}
	if err != nil {
		return nil, wire.Errorf(wire.InvalidRequest, "malformed pack of blobs: %v", err)
	}
	return blobs, nil
}
