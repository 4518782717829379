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

// fetchBlobs is how many blobs one request names: about a pack of source files.
const fetchBlobs = 600

// FetchPacks yields all the blobs in order, as many at a time as one request brings. It checks each
// against its name, and ends after an error.
func FetchPacks(ctx context.Context, from Source, digests []wire.Digest) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		for rest := digests; len(rest) > 0; {
			blobs, err := fetchPack(ctx, from, rest[:min(len(rest), fetchBlobs)])
			if !yield(blobs, err) || err != nil {
				return
			}
			rest = rest[len(blobs):]
		}
	}
}

func fetchPack(ctx context.Context, from Source, digests []wire.Digest) ([][]byte, error) {
	blobs, err := from.Fetch(ctx, digests)
	if err != nil {
		return nil, err
	}
	hasName := func(blob []byte, d wire.Digest) bool { return SumBlob(blob) == d }
	if len(blobs) == 0 || len(blobs) > len(digests) || !slices.EqualFunc(blobs, digests[:len(blobs)], hasName) {
		return nil, errors.New("the server sent other blobs than were asked for")
	}
	return blobs, nil
}

// Content returns the whole of a file.
func Content(ctx context.Context, from Source, e Entry) (content []byte, err error) {
	for blobs, err := range FetchPacks(ctx, from, e.Blobs) {
		if err != nil {
			return nil, err
		}
		for _, blob := range blobs {
			content = append(content, blob...)
		}
	}
	return content, nil
}
