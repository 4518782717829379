package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/files"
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

// stampBytes is the size of a stamp in the cache: its ctime, mtime and inode.
const stampBytes = 3 * 8

// GobEncode writes the number of files, their stamps, and then their entries in the form of a
// folder's blob. Gob's own encoding is slow with many small structs.
func (seen seenFiles) GobEncode() ([]byte, error) {
	data := binary.BigEndian.AppendUint32(nil, uint32(len(seen)))
	entries := make([]tree.Entry, len(seen))
	for i, f := range seen {
		entries[i] = f.Entry
		data = binary.BigEndian.AppendUint64(data, uint64(f.Stamp.Changed))
		data = binary.BigEndian.AppendUint64(data, uint64(f.Stamp.Modified))
		data = binary.BigEndian.AppendUint64(data, f.Stamp.ID.Inode)
	}
	return append(data, tree.FormatFolder(entries)...), nil
}

// GobDecode reads what GobEncode wrote.
func (seen *seenFiles) GobDecode(data []byte) error {
	if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > (len(data)-4)/stampBytes {
		return io.ErrUnexpectedEOF
	}
	*seen = make(seenFiles, binary.BigEndian.Uint32(data))
	entries, err := tree.ParseFolder(data[4+len(*seen)*stampBytes:])
	if err != nil || len(entries) != len(*seen) {
		return io.ErrUnexpectedEOF
	}
	for i, e := range entries {
		stamp := data[4+i*stampBytes:]
		(*seen)[i] = seenFile{Entry: e, Stamp: files.Stamp{
			Changed:  int64(binary.BigEndian.Uint64(stamp)),
			Modified: int64(binary.BigEndian.Uint64(stamp[8:])),
			ID:       files.FileID{Inode: binary.BigEndian.Uint64(stamp[16:])},
		}}
	}
	return nil
}
