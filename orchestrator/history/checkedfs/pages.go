package checkedfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"modernc.org/sqlite/vfs"
)

// These follow https://www.sqlite.org/fileformat.html.
const (
	pageBytes        = 4096
	usableBytes      = pageBytes - crc32.Size
	fileHeaderBytes  = 100
	frameHeaderBytes = 24 // before each page of a write-ahead log
	reservedAt       = 20 // where the file's header has the bytes reserved in each page
	magic            = "SQLite format 3\x00"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum depends on where the page lies, so that a page in the wrong place fails too.
func checksum(page []byte, offset int64) uint32 {
	return crc32.Update(uint32(offset/pageBytes), castagnoli, page[:usableBytes])
}

func stamp(page []byte, offset int64) {
	binary.BigEndian.PutUint32(page[usableBytes:], checksum(page, offset))
}

// firstPage returns an empty database in WAL mode. It is written here because no SQL statement can
// reserve bytes in each page.
func firstPage() []byte {
	page := make([]byte, pageBytes)
	copy(page, magic)
	binary.BigEndian.PutUint16(page[16:], pageBytes)
	page[18], page[19] = 2, 2 // WAL mode, to write and to read
	page[reservedAt] = crc32.Size
	page[21], page[22], page[23] = 64, 32, 32 // fixed by the format
	schema := page[fileHeaderBytes:]
	schema[0] = 13                                      // a leaf of a table
	binary.BigEndian.PutUint16(schema[5:], usableBytes) // where its rows begin: it has none
	stamp(page, 0)
	return page
}

// lacksChecksums reports whether a file is a database that reserves no bytes in its pages.
func lacksChecksums(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false // SQLite meets the same error.
	}
	defer file.Close()
	header := make([]byte, fileHeaderBytes)
	_, err = io.ReadFull(file, header)
	return err == nil && string(header[:len(magic)]) == magic && header[reservedAt] == 0
}

// A file passes SQLite's calls on, and notes their errors.
type file struct {
	os *os.File
	fs *FS
}

func (f file) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.os.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, f.fs.note(fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	return n, err
}

func (f file) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.os.WriteAt(p, offset)
	return n, f.fs.note(err)
}

func (f file) Truncate(size int64) error { return f.fs.note(f.os.Truncate(size)) }
func (f file) Sync(vfs.SyncFlag) error   { return f.fs.note(f.os.Sync()) }
func (f file) Close() error              { return f.os.Close() }

func (f file) Size() (int64, error) {
	info, err := f.os.Stat()
	if err != nil {
		return 0, f.fs.note(err)
	}
	return info.Size(), nil
}

func (f file) damagedAt(offset int64) error {
	return f.fs.note(fmt.Errorf("%s is %w at byte %d", f.os.Name(), ErrDamaged, offset))
}

// A mainFile is the database itself, whose pages carry their checksums.
type mainFile struct {
	file
	stamped [pageBytes]byte // SQLite's own buffer must not be changed
}

func (f *mainFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	if len(p) <= fileHeaderBytes {
		return n, err // SQLite reads the header again, with the whole first page.
	}
	if len(p) != pageBytes || n != pageBytes || binary.BigEndian.Uint32(p[usableBytes:]) != checksum(p, offset) {
		return 0, f.damagedAt(offset)
	}
	return n, nil
}

func (f *mainFile) WriteAt(p []byte, offset int64) (int, error) {
	if len(p) != pageBytes {
		return 0, f.damagedAt(0) // Only a damaged header can give pages another size.
	}
	copy(f.stamped[:], p)
	stamp(f.stamped[:], offset)
	return f.file.WriteAt(f.stamped[:], offset)
}

// A walFile is the write-ahead log. SQLite checks its frames when it opens the file and never
// again, and a stamp would spoil that check. So the checksums of its pages are kept in memory.
type walFile struct {
	file
	sums map[int64]uint32 // by the page's offset
}

func (f *walFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	switch len(p) {
	case frameHeaderBytes + pageBytes: // SQLite has just opened the file, or rereads its own frames.
		offset += frameHeaderBytes
		if _, known := f.sums[offset]; !known && n == len(p) {
			f.sums[offset] = checksum(p[frameHeaderBytes:], offset)
		}
	case pageBytes:
		if n != pageBytes || f.sums[offset] != checksum(p, offset) {
			return 0, f.damagedAt(offset)
		}
	}
	return n, err
}

func (f *walFile) WriteAt(p []byte, offset int64) (int, error) {
	if len(p) == pageBytes {
		f.sums[offset] = checksum(p, offset)
	}
	return f.file.WriteAt(p, offset)
}

func (f *walFile) Truncate(size int64) error {
	if size == 0 {
		f.sums = map[int64]uint32{}
	}
	return f.file.Truncate(size)
}
