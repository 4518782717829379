package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/minio/highwayhash"
)

// JetStream answers from memory for a stream's newest block as long as that is in use, so damage to
// its file would show only after a restart. That one file is therefore read here. Its records are:
//
//	length (4) | number (8) | time (8) | subject length (2) | subject | [headers length (4)] | content | checksum (8)
//
// Numbers are little-endian. The checksum covers all but the three lengths.
const (
	recordHeaderBytes = 22
	checksumBytes     = 8
	hasHeaders        = 1 << 31 // in the length
	numberFlags       = 3 << 62 // in the number of a record that marks a removal
)

// NewestDamage returns the number of the first damaged message in the file of a stream's newest
// block, or zero if there is none.
func (b *Broker) NewestDamage(stream string) (uint64, error) {
	dir := filepath.Join(b.jetStream.StoreDir, "jetstream", storeAccount, "streams", stream, "msgs")
	// A record that is being written looks damaged too, so look twice.
	first, err := damageInNewest(dir, stream)
	if first == 0 || err != nil {
		return 0, err
	}
	time.Sleep(settleTime)
	second, err := damageInNewest(dir, stream)
	if second != first {
		return 0, err
	}
	return first, err
}

func damageInNewest(dir, stream string) (uint64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	newest := 0
	for _, entry := range entries {
		var index int
		if _, err := fmt.Sscanf(entry.Name(), "%d.blk", &index); err == nil {
			newest = max(newest, index)
		}
	}
	block, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(newest, ".blk")))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil // The stream is empty, or was purged just now.
	} else if err != nil {
		return 0, err
	}
	return firstDamaged(block, sha256.Sum256(fmt.Append(nil, stream, "-", newest))), nil
}

// firstDamaged returns the number of a block's first damaged message, or zero.
func firstDamaged(block []byte, key [sha256.Size]byte) uint64 {
	var last uint64
	for len(block) > 0 {
		number, size, whole := readRecord(block, key)
		switch {
		case !whole && last == 0:
			return max(number&^numberFlags, 1)
		case !whole:
			return last + 1
		case number&numberFlags == 0:
			last = number
		}
		block = block[size:]
	}
	return 0
}

func readRecord(block []byte, key [sha256.Size]byte) (number uint64, size int, whole bool) {
	if len(block) < recordHeaderBytes {
		return 0, 0, false
	}
	length, number := binary.LittleEndian.Uint32(block), binary.LittleEndian.Uint64(block[4:])
	size = int(length &^ hasHeaders)
	subjectEnd := recordHeaderBytes + int(binary.LittleEndian.Uint16(block[20:]))
	contentStart, contentEnd := subjectEnd, size-checksumBytes
	if length&hasHeaders != 0 {
		contentStart += 4
	}
	if size > len(block) || contentStart > contentEnd {
		return number, 0, false
	}
	sum, _ := highwayhash.New64(key[:]) // The key has the right length.
	sum.Write(block[4:20])
	sum.Write(block[recordHeaderBytes:subjectEnd])
	sum.Write(block[contentStart:contentEnd])
	return number, size, sum.Sum64() == binary.LittleEndian.Uint64(block[contentEnd:])
}
