// Package transfer carries the blobs of trees to and from an orchestrator's store, for clients, workers
// and the orchestrator itself. It reads no file: package snapshot does that.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// A Server is one project's blobs in an orchestrator's store. Its maker supplies the three calls.
type Server struct {
	Project string
	Offer   func(context.Context, wire.Offer) (wire.Lacking, error)
	Upload  func(context.Context, wire.Upload) (wire.None, error)
	Get     func(context.Context, wire.Fetch) (wire.Bytes, error)
}

// Fetch implements [tree.Source].
func (s Server) Fetch(ctx context.Context, digests []wire.Digest) ([][]byte, error) {
	pack, err := s.Get(ctx, wire.Fetch{Project: s.Project, Blobs: digests})
	if err != nil {
		return nil, err
	}
	return tree.Unpack(pack)
}

// maxOffers bounds the rounds of one sending. Each round shows the server at least one more level
// of folders, or sends it as many blobs as one answer can name.
const maxOffers = 4 * tree.MaxDepth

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

// SendFiles stores a tree that is not on disk, and returns its root. The server must already have any
// content that is not among the blobs, to which SendFiles adds those of the folders.
func (s Server) SendFiles(ctx context.Context, files tree.Files, blobs tree.Memory) (wire.Digest, error) {
	root := files.Seal(blobs)
	return root, s.Send(ctx, root, nil, func(lacking []wire.Digest) error {
		var err error
		packer := NewPacker(lacking, func(pack [][]byte) {
			if err == nil {
				err = s.SendPack(ctx, pack)
			}
		})
		for _, d := range lacking {
			blob, ok := blobs[d]
			if !ok {
				return fmt.Errorf("blob %s is no longer stored", d)
			}
			packer.Add(d, blob)
		}
		packer.Flush()
		return err
	})
}

// SendPack uploads the blobs that a [Packer] has gathered.
func (s Server) SendPack(ctx context.Context, blobs [][]byte) error {
	_, err := s.Upload(ctx, wire.Upload{Project: s.Project, Pack: tree.Pack(blobs)})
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
	if p.size >= tree.PackBytes || len(p.blobs) == tree.MaxPackBlobs {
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
