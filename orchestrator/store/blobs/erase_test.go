package blobs

import (
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

func TestErasingASnapshotKeepsTheFilesThatAnotherHas(t *testing.T) {
	ctx, js := t.Context(), streamtest.Start(t)
	store := must(Open(ctx, js, 1))
	erased, other := version(0), version(1) // They share their inner folder and its file.
	p := store.Project("shop")
	for _, blobs := range [][][]byte{erased, erased, other} { // A pack may be sent twice.
		must(0, p.Upload(ctx, rich, tree.Pack(blobs)))
		must(p.Offer(ctx, rich, tree.SumBlob(blobs[0]), nil))
	}
	noPins := func(string) ([]wire.Digest, error) { return nil, nil }
	for range 2 {
		must(0, p.Erase(ctx, sums(erased[:1]), noPins))
	}
	reopened := must(Open(ctx, js, 1))
	for _, p := range []*Set{p, reopened.Project("shop")} {
		for _, blob := range [][]byte{erased[0], erased[2]} {
			if _, err := p.Fetch(ctx, sums([][]byte{blob})); !wire.Is(err, wire.NotFound) {
				t.Errorf("fetching the erased %q gave %v", blob, err)
			}
		}
		if found := must(p.Fetch(ctx, sums(other))); len(found) != len(other) {
			t.Errorf("of the other snapshot, %q is left", found)
		}
	}
	if counted, stored := must(store.Usage(ctx))[rich.Actor], must(reopened.Usage(ctx))[rich.Actor]; counted != stored {
		t.Errorf("the actor is charged %d bytes, and has %d", counted, stored)
	}
}
