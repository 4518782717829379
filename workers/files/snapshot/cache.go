package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"

	"github.com/runclerk/runclerk/events/tree"
)

// Cache returns what spares the next process from reading every file again.
func (t *Tree) Cache() ([]byte, error) {
	var buf bytes.Buffer
	err := gob.NewEncoder(&buf).Encode(t.seen)
	return buf.Bytes(), err
}

// UseCache takes what Cache returned. One that cannot be read only costs a slower scan.
func (t *Tree) UseCache(cache []byte) {
	if gob.NewDecoder(bytes.NewReader(cache)).Decode(&t.seen) != nil {
		t.seen = nil
	}
}

// GobEncode reuses the form of a folder's blob, after the stamps, since gob is slow with many small structs.
func (files seenFiles) GobEncode() ([]byte, error) {
	data := binary.BigEndian.AppendUint32(nil, uint32(len(files)))
	entries := make([]tree.Entry, len(files))
	for i, f := range files {
		entries[i] = f.Entry
		for _, n := range f.Stamp {
			data = binary.BigEndian.AppendUint64(data, uint64(n))
		}
	}
	return append(data, tree.FormatFolder(entries)...), nil
}

func (files *seenFiles) GobDecode(data []byte) error {
	const stampBytes = 8 * len(stamp{})
	if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > (len(data)-4)/stampBytes {
		return io.ErrUnexpectedEOF
	}
	*files = make(seenFiles, binary.BigEndian.Uint32(data))
	entries, err := tree.ParseFolder(data[4+len(*files)*stampBytes:])
	if err != nil || len(entries) != len(*files) {
		return io.ErrUnexpectedEOF
	}
	for i, e := range entries {
		(*files)[i].Entry = e
		for j := range len(stamp{}) {
			(*files)[i].Stamp[j] = int64(binary.BigEndian.Uint64(data[4+i*stampBytes+8*j:]))
		}
	}
	return nil
}
