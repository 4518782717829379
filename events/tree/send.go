package tree

import (
	"context"
	"errors"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
)

// A Server is one project's blobs in an orchestrator's store. Its maker supplies the three calls.
type Server struct {
	Project string
	Offer   func(context.Context, wire.Offer) (wire.Lacking, error)
	Upload  func(context.Context, wire.Upload) (wire.None, error)
	Get     func(context.Context, wire.Fetch) (wire.Bytes, error)
}

// maxOffers bounds the rounds of one sending. Each round shows the server at least one more level
// of folders, or sends it as many blobs as one answer can name.
const maxOffers = 4 * MaxDepth

// Send offers a tree until the server has all of it, and calls upload with the blobs that each offer
// finds lacking. The server learns of a folder's blobs only once it has the folder, so naming in
// fresh those that it probably lacks saves rounds.
func (s Server) Send(ctx context.Context, root wire.Digest, fresh []wire.Digest, upload func(lacking []wire.Digest) error) error {
	const maxFresh = 50_000
	offer := wire.Offer{Project: s.Project, Root: root, Fresh: fresh[:min(len(fresh), maxFresh)]}
	for range maxOffers {
		lacking, err := s.Offer(ctx, offer)
		if err != nil || len(lacking.Blobs) == 0 {
			return err
		}
		if err := upload(lacking.Blobs); err != nil {
			return err
		}
		offer.Fresh = nil
	}
	return errors.New("the server keeps asking for more of the snapshot")
}

// SendPack uploads the blobs that a [Packer] has gathered.
func (s Server) SendPack(ctx context.Context, blobs [][]byte) error {
	_, err := s.Upload(ctx, wire.Upload{Project: s.Project, Pack: Pack(blobs)})
	return err
}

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
