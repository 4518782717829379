package tree

import (
	"context"
	"errors"
	"iter"
	"slices"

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

// FetchSome returns the first of the blobs, at least one, each checked against its name.
func FetchSome(ctx context.Context, from Source, digests []wire.Digest) ([][]byte, error) {
	digests = digests[:min(len(digests), fetchBlobs)]
	blobs, err := from.Fetch(ctx, digests)
	if err != nil {
		return nil, err
	}
	if len(blobs) == 0 || len(blobs) > len(digests) || !slices.EqualFunc(blobs, digests[:len(blobs)], func(b []byte, d wire.Digest) bool { return SumBlob(b) == d }) {
		return nil, errors.New("the server sent other blobs than were asked for")
	}
	return blobs, nil
}

// fetch yields all the blobs, in order.
func fetch(ctx context.Context, from Source, digests []wire.Digest) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for len(digests) > 0 {
			blobs, err := FetchSome(ctx, from, digests)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, blob := range blobs {
				if !yield(blob, nil) {
					return
				}
			}
			digests = digests[len(blobs):]
		}
	}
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
