package tree_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// flatServer keeps blobs in memory, and takes snapshots that have no folders below the top.
func flatServer(stored tree.Memory) tree.Server {
	return tree.Server{
		Offer: func(_ context.Context, offer wire.Offer) (lacking wire.Lacking, err error) {
			needed := []wire.Digest{offer.Root}
			entries, err := tree.ParseFolder(stored[offer.Root])
			for _, e := range entries {
				needed = append(needed, e.Blobs...)
			}
			for _, d := range needed {
				if _, ok := stored[d]; !ok {
					lacking.Blobs = append(lacking.Blobs, d)
				}
			}
			return lacking, err
		},
		Upload: func(_ context.Context, upload wire.Upload) (wire.None, error) {
			blobs, err := tree.Unpack(upload.Pack)
			for _, blob := range blobs {
				stored.Keep(tree.SumBlob(blob), blob)
			}
			return wire.None{}, err
		},
	}
}

func TestFilesSendOnlyTheContentThatWasFirstRead(t *testing.T) {
	first := strings.Repeat("a", 1<<20) + "first"
	entry, err := tree.NewEntry(tree.File, strings.NewReader(first), nil)
	if err != nil {
		t.Fatal(err)
	}
	stored := tree.Memory{}
	send := func(content string) error {
		_, err := tree.Files{"file": entry}.Send(t.Context(), flatServer(stored), func(string) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(content)), nil
		})
		return err
	}
	if err := send(first + ", edited"); !errors.Is(err, tree.ErrChanged) {
		t.Errorf("after an edit: %v", err)
	}
	if err := send(first); err != nil {
		t.Fatal(err)
	}
	if got, err := tree.Content(t.Context(), stored, entry); err != nil || string(got) != first {
		t.Errorf("the server has %d bytes (%v)", len(got), err)
	}
}
