package tree

import (
	"errors"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
)

// ErrChanged says that a file no longer has the content that it was first read with.
var ErrChanged = errors.New("it changed while it was being read")

// A Packer gathers the blobs that a server lacks into packs.
type Packer struct {
	wanted map[wire.Digest]bool
	send   func(blobs [][]byte)
	blobs  [][]byte
	size   int
}

// NewPacker returns a packer that calls send each time it has enough of the wanted blobs for a pack.
func NewPacker(wanted []wire.Digest, send func(blobs [][]byte)) *Packer {
	p := &Packer{wanted: map[wire.Digest]bool{}, send: send}
	for _, d := range wanted {
		p.wanted[d] = true
	}
	return p
}

// Wants reports whether any of the blobs is still wanted.
func (p *Packer) Wants(digests ...wire.Digest) bool {
	return slices.ContainsFunc(digests, func(d wire.Digest) bool { return p.wanted[d] })
}

// Add takes a blob, if it is still wanted.
func (p *Packer) Add(d wire.Digest, blob []byte) {
	if !p.wanted[d] {
		return
	}
	delete(p.wanted, d)
	p.blobs = append(p.blobs, blob)
	p.size += len(blob)
	if p.size >= PackBytes || len(p.blobs) == MaxPackBlobs {
		p.Flush()
	}
}

// Flush sends the blobs that are left.
func (p *Packer) Flush() {
	if len(p.blobs) > 0 {
		p.send(p.blobs)
	}
	p.blobs, p.size = nil, 0
}
