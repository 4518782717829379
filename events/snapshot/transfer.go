package snapshot

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/panics"
	"github.com/runclerk/runclerk/events/wire"
)

// A Source holds one project's blobs.
type Source interface {
	// Fetch returns the first of the blobs, at least one, in order.
	Fetch(context.Context, []wire.Digest) ([][]byte, error)
}

// A Server is one project's blobs on a team server.
type Server struct {
	Project string
	Offer   func(context.Context, wire.Offer) (wire.Lacking, error)
	Upload  func(context.Context, wire.Upload) (wire.None, error)
	Get     func(context.Context, wire.Fetch) (wire.Bytes, error)
}

// Fetch implements [Source].
func (s Server) Fetch(ctx context.Context, digests []wire.Digest) ([][]byte, error) {
	pack, err := s.Get(ctx, wire.Fetch{Project: s.Project, Blobs: digests})
	if err != nil {
		return nil, err
	}
	return Unpack(pack)
}

// fetchBlobs is how many blobs one request names: about a pack of source files.
const fetchBlobs = 600

// fetch yields blobs in order, each checked against its name. It reads ahead of its caller.
func fetch(ctx context.Context, from Source, digests []wire.Digest) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		packs := make(chan [][]byte, 1)
		var err error
		go func() {
			defer close(packs)
			for len(digests) > 0 && err == nil {
				var blobs [][]byte
				blobs, err = panics.Call("fetching files", func() ([][]byte, error) { return fetchSome(ctx, from, digests[:min(len(digests), fetchBlobs)]) })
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

func fetchSome(ctx context.Context, from Source, digests []wire.Digest) ([][]byte, error) {
	blobs, err := from.Fetch(ctx, digests)
	if err != nil {
		return nil, err
	}
	if len(blobs) == 0 || len(blobs) > len(digests) || !slices.EqualFunc(blobs, digests[:len(blobs)], func(b []byte, d wire.Digest) bool { return Sum(b) == d }) {
		return nil, errors.New("the server sent other blobs than were asked for")
	}
	return blobs, nil
}

// contents returns a function that yields the new blobs of some changes, one after the other.
func contents(ctx context.Context, from Source, changes []Change) (next func() ([]byte, error), stop func()) {
	var digests []wire.Digest
	for _, c := range changes {
		digests = append(digests, c.To.Blobs...)
	}
	pull, stop := iter.Pull2(fetch(ctx, from, digests))
	return func() ([]byte, error) {
		blob, err, ok := pull()
		if !ok {
			err = errors.New("the snapshot's blobs ended early")
		}
		return blob, err
	}, stop
}

// Content returns the whole of a file.
func Content(ctx context.Context, from Source, e Entry) (content []byte, err error) {
	for blob, err := range fetch(ctx, from, e.Blobs) {
		if err != nil {
			return nil, err
		}
		content = append(content, blob...)
	}
	return content, nil
}

// Changed reports whether an error means that a file was being written while it was read, so that
// a new scan may well succeed.
func Changed(err error) bool { return errors.Is(err, errChanged) || gone(err) }

// Send uploads what the server lacks of the last scan.
func (t *Tree) Send(ctx context.Context, to Server) error {
	const mostFresh = 50_000
	offer := wire.Offer{Project: to.Project, Root: t.Root, Fresh: t.fresh[:min(len(t.fresh), mostFresh)]}
	for range 4 * MaxDepth {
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
func (t *Tree) upload(ctx context.Context, to Server, digests []wire.Digest) error {
	top, err := openTop(t.Path)
	if err != nil {
		return err
	}
	defer top.close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	u := uploader{top: top, wanted: map[wire.Digest]bool{}, send: func(blobs [][]byte) {
		group.Go(func() error {
			_, err := panics.Call("sending files", func() (wire.None, error) { return to.Upload(ctx, wire.Upload{Project: to.Project, Pack: Pack(blobs)}) })
			return err
		})
	}}
	for _, d := range digests {
		u.wanted[d] = true
	}
	dirs := slices.Sorted(maps.Keys(t.seen))
	for _, dir := range dirs {
		u.add(t.seen[dir].Digest, t.seen[dir].blob)
	}
	for _, dir := range dirs {
		if err = u.files(dir, t.seen[dir].Files); err != nil || ctx.Err() != nil {
			break
		}
	}
	u.flush()
	return errors.Join(err, group.Wait())
}

type uploader struct {
	top    folder
	wanted map[wire.Digest]bool
	send   func([][]byte)
	pack   [][]byte
	size   int
}

func (u *uploader) add(d wire.Digest, blob []byte) {
	if u.wanted[d] {
		delete(u.wanted, d)
		if u.pack, u.size = append(u.pack, blob), u.size+len(blob); u.size >= PackBytes || len(u.pack) == MaxPackBlobs {
			u.flush()
		}
	}
}

func (u *uploader) flush() {
	if len(u.pack) > 0 {
		u.send(u.pack)
	}
	u.pack, u.size = nil, 0
}

func (u *uploader) files(dir string, files []seenFile) error {
	wanted := func(d wire.Digest) bool { return u.wanted[d] }
	if !slices.ContainsFunc(files, func(f seenFile) bool { return slices.ContainsFunc(f.Blobs, wanted) }) {
		return nil
	}
	f, err := u.top.open(dir, false)
	if err != nil {
		return err
	}
	defer f.close()
	for _, file := range files {
		for i, d := range file.Blobs {
			if !wanted(d) {
				continue
			}
			err := f.read(file.Entry, i, bufferFor(file.BlobSize(i)), func(blob []byte) bool {
				if Sum(blob) == d {
					u.add(d, blob)
				}
				return false
			})
			if err == nil && wanted(d) {
				err = errChanged
			}
			if err != nil {
				return fmt.Errorf("%s: %w", join(dir, file.Name), err)
			}
		}
	}
	return nil
}
