package snapshot

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

// fetchAhead yields blobs in order, and fetches the next pack while its caller works on one.
func fetchAhead(ctx context.Context, from tree.Source, digests []wire.Digest) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		packs := make(chan [][]byte, 1)
		var err error
		go func() {
			defer close(packs)
			for len(digests) > 0 && err == nil {
				var blobs [][]byte
				blobs, err = panics.Call("fetching files", func() ([][]byte, error) { return tree.FetchSome(ctx, from, digests) })
				if err == nil {
					select {
					case packs <- blobs:
					case <-ctx.Done():
						err = ctx.Err()
					}
				}
				digests = digests[len(blobs):]
			}
		}()
		for blobs := range packs {
			for _, blob := range blobs {
				if !yield(blob, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// contents returns a function that yields the new blobs of some changes, one after the other.
func contents(ctx context.Context, from tree.Source, changes []tree.Change) (next func() ([]byte, error), stop func()) {
	var digests []wire.Digest
	for _, c := range changes {
		digests = append(digests, c.To.Blobs...)
	}
	pull, stop := iter.Pull2(fetchAhead(ctx, from, digests))
	return func() ([]byte, error) {
		blob, err, ok := pull()
		if !ok {
			err = errors.New("the snapshot's blobs ended early")
		}
		return blob, err
	}, stop
}

// Changed reports whether an error means that a file was being written while it was read, so that
// a new scan may well succeed.
func Changed(err error) bool { return errors.Is(err, tree.ErrChanged) || gone(err) }

// Send uploads what the server lacks of the last scan.
func (t *Tree) Send(ctx context.Context, to tree.Server) error {
	const mostFresh = 50_000
	offer := wire.Offer{Project: to.Project, Root: t.Root, Fresh: t.fresh[:min(len(t.fresh), mostFresh)]}
	for range 4 * tree.MaxDepth {
		lacking, err := to.Offer(ctx, offer)
		if err != nil || len(lacking.Blobs) == 0 {
			return err
		}
		if err := t.upload(ctx, to, lacking.Blobs); err != nil {
			return err
		}
		offer.Fresh = nil
	}
	return errors.New("the server keeps asking for more of the snapshot")
}

// upload goes through the tree in the order of a checkout, so that one reads the packs in turn.
func (t *Tree) upload(ctx context.Context, to tree.Server, digests []wire.Digest) error {
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	packer := tree.NewPacker(digests, func(blobs [][]byte) {
		group.Go(func() error {
			_, err := panics.Call("sending files", func() (wire.None, error) {
				return to.Upload(ctx, wire.Upload{Project: to.Project, Pack: tree.Pack(blobs)})
			})
			return err
		})
	})
	dirs := slices.Sorted(maps.Keys(t.seen))
	for _, dir := range dirs {
		packer.Add(t.seen[dir].Digest, t.seen[dir].blob)
	}
	for _, dir := range dirs {
		err = packFiles(packer, top, dir, t.seen[dir].Files)
		if err != nil || ctx.Err() != nil {
			break
		}
	}
	packer.Flush()
	return errors.Join(err, group.Wait())
}

// packFiles reads the wanted blobs of one folder's files.
func packFiles(packer *tree.Packer, top folder, dir string, files []seenFile) error {
	if !slices.ContainsFunc(files, func(f seenFile) bool { return packer.Wants(f.Blobs...) }) {
		return nil
	}
	f, err := top.open(dir, false)
	if err != nil {
		return err
	}
	defer f.close()
	for _, file := range files {
		for i, d := range file.Blobs {
			if !packer.Wants(d) {
				continue
			}
			err := f.read(file.Entry, i, bufferFor(file.BlobSize(i)), func(blob []byte) bool {
				if tree.SumBlob(blob) == d {
					packer.Add(d, blob)
				}
				return false
			})
			if err == nil && packer.Wants(d) {
				err = tree.ErrChanged
			}
			if err != nil {
				return fmt.Errorf("%s: %w", join(dir, file.Name), err)
			}
		}
	}
	return nil
}
