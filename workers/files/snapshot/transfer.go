package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
)

// contents returns a function that returns the new blobs of some changes, one at each call. From the
// first call on it fetches the next pack while its caller writes one, until stop is called.
func contents(ctx context.Context, from tree.Source, changes []tree.Change) (next func() ([]byte, error), stop func()) {
	var digests []wire.Digest
	for _, c := range changes {
		digests = append(digests, c.To.Blobs...)
	}
	ctx, stop = context.WithCancel(ctx)
	var packs chan [][]byte
	var pack [][]byte
	var fetchErr error // may be read once packs is closed
	return func() ([]byte, error) {
		if packs == nil {
			packs = make(chan [][]byte, 1)
			go func() {
				defer close(packs)
				fetchErr = panics.Catch("fetching files", func() error { return fetchInto(ctx, packs, from, digests) })
			}()
		}
		if len(pack) == 0 {
			pack = <-packs
		}
		if len(pack) == 0 {
			return nil, cmp.Or(fetchErr, errors.New("the snapshot's blobs ended early"))
		}
		blob := pack[0]
		pack = pack[1:]
		return blob, nil
	}, stop
}

func fetchInto(ctx context.Context, packs chan<- [][]byte, from tree.Source, digests []wire.Digest) error {
	for blobs, err := range tree.FetchPacks(ctx, from, digests) {
		if err != nil {
			return err
		}
		select {
		case packs <- blobs:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Send uploads what the server lacks of the last scan. It reads only the files that are lacking, and
// fails with an error that [Changed] accepts if one is no longer as it was.
func (t *Tree) Send(ctx context.Context, to transfer.Server) error {
	return to.Send(ctx, t.Root, t.fresh, func(lacking []wire.Digest) error { return t.upload(ctx, to, lacking) })
}

// upload goes through the tree in the order of a checkout, so that one reads the packs in turn.
func (t *Tree) upload(ctx context.Context, to transfer.Server, digests []wire.Digest) error {
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	packer := transfer.NewPacker(digests, func(blobs [][]byte) {
		group.Go(func() error {
			return panics.Catch("sending files", func() error { return to.SendPack(ctx, blobs) })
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
func packFiles(packer *transfer.Packer, top folder, dir string, files []seenFile) error {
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
				err = ErrChanged
			}
			if err != nil {
				return fmt.Errorf("%s: %w", join(dir, file.Name), err)
			}
		}
	}
	return nil
}
