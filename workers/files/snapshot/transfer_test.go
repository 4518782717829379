package snapshot_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// flatServer keeps blobs in memory, and takes snapshots that have no folders below the top.
func flatServer(stored tree.Memory) transfer.Server {
	var uploading sync.Mutex
	return transfer.Server{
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
			uploading.Lock()
			defer uploading.Unlock()
			blobs, err := tree.Unpack(upload.Pack)
			for _, blob := range blobs {
				stored[tree.SumBlob(blob)] = blob
			}
			return wire.None{}, err
		},
	}
}

func TestATreeGivesOnlyTheContentThatWasScanned(t *testing.T) {
	first := strings.Repeat("a", 1<<20) + "first"
	scanned, stored := &snapshot.Tree{Path: t.TempDir()}, tree.Memory{}
	write := func(content string) {
		must(0, os.WriteFile(filepath.Join(scanned.Path, "file"), []byte(content), 0o644))
	}
	write(first)
	must(scanned.Scan(t.Context(), []string{"file"}))

	write(strings.Replace(first, "first", "later", 1))
	_, describeErr := scanned.Describe("file")
	for _, err := range []error{scanned.Send(t.Context(), flatServer(stored)), scanned.CopyTo(t.Context(), t.TempDir()), describeErr} {
		if !errors.Is(err, snapshot.ErrChanged) {
			t.Errorf("after an edit: %v", err)
		}
	}

	write(first)
	must(0, scanned.Send(t.Context(), flatServer(stored)))
	entry := tree.Memory{}.Add(tree.File, []byte(first))
	if got, err := tree.Content(t.Context(), stored, entry); err != nil || string(got) != first {
		t.Errorf("the server has %d bytes (%v)", len(got), err)
	}
	if root := (tree.Files{"file": entry}).Seal(tree.Memory{}); root != scanned.Root {
		t.Errorf("the tree is %s in memory, and %s on disk", root, scanned.Root)
	}
	if file := must(scanned.Describe("file")); file.Digest != events.Hash([]byte(first)) {
		t.Errorf("the file is described as %+v", file)
	}
}
