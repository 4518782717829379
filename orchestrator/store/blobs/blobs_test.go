package blobs

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// The seed makes a run repeatable. -rapid.seed and -rapid.checks give another, or a longer one.
func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func entry(name string, kind tree.Kind, blob []byte) tree.Entry {
	e := tree.Entry{Name: name, Kind: kind, Blobs: []wire.Digest{tree.SumBlob(blob)}}
	if kind != tree.Folder {
		e.Size = int64(len(blob))
	}
	return e
}

// version returns the blobs of one of a few snapshots that share some, the top folder first.
func version(n int) [][]byte {
	a, b := fmt.Append(nil, "a", n%2), fmt.Append(nil, "b", n/2)
	inner := tree.FormatFolder([]tree.Entry{entry("b", tree.File, b)})
	return [][]byte{tree.FormatFolder([]tree.Entry{entry("a", tree.File, a), entry("inner", tree.Folder, inner)}), inner, a, b}
}

// Each blob has a pack of its own here, so the store must hold exactly what the model does.
func TestTheStoreKeepsWhatIsNeededAndNoMore(t *testing.T) {
	js := streamtest.Start(t)
	rapid.Check(t, func(t *rapid.T) {
		ctx, names := t.Context(), []string{events.NewID(), events.NewID()}
		store, held := must(Open(ctx, js, 1)), map[string]map[wire.Digest]bool{names[0]: {}, names[1]: {}}
		for range 15 {
			name, blobs := rapid.SampledFrom(names).Draw(t, "project"), version(rapid.IntRange(0, 5).Draw(t, "version"))
			p, root := store.Project(name), tree.SumBlob(blobs[0])
			switch rapid.SampledFrom([]string{"send", "send", "collect", "collect the old", "restart"}).Draw(t, "action") {
			case "send":
				for lacking := []wire.Digest{{}}; len(lacking) > 0; {
					lacking = must(p.Offer(ctx, rich, root, nil))
					for _, d := range lacking {
						if held[name][d] {
							t.Fatal("it asks for a blob that it has")
						}
						held[name][d] = true
						must(0, p.Upload(ctx, rich, tree.Pack([][]byte{blobs[slices.Index(sums(blobs), d)]})))
					}
				}
			case "collect":
				var pinned []wire.Digest
				kept := map[wire.Digest]bool{}
				if held[name][root] {
					pinned = append(pinned, root)
					for _, d := range sums(blobs) {
						kept[d] = true
					}
				}
				held[name] = kept
				must(0, p.collect(ctx, everything, pins(pinned...)))
			case "collect the old":
				must(0, store.Collect(ctx, func(_ string, at time.Time) bool { return time.Since(at) > time.Hour }, pins()))
			case "restart":
				store = must(Open(ctx, js, 1))
			}
			for _, name := range names {
				for n := range 6 {
					for _, d := range sums(version(n)) {
						got, err := store.Project(name).Fetch(ctx, []wire.Digest{d})
						if held[name][d] && (err != nil || tree.SumBlob(got[0]) != d) || !held[name][d] && !wire.Is(err, wire.NotFound) {
							t.Fatalf("a blob of version %d is %q (%v), and should be held: %t", n, got, err, held[name][d])
						}
					}
				}
			}
		}
	})
}

func TestASnapshotIsCheckedBeforeItIsKept(t *testing.T) {
	p := must(Open(t.Context(), streamtest.Start(t), 1)).Project("shop")
	nested := func(levels int, names ...string) (blobs [][]byte) {
		for blobs = [][]byte{nil}; len(blobs) <= levels; {
			var entries []tree.Entry
			for _, name := range names {
				entries = append(entries, entry(name, tree.Folder, blobs[0]))
			}
			blobs = slices.Insert(blobs, 0, tree.FormatFolder(entries))
		}
		return blobs
	}
	misstated := entry("a", tree.File, []byte("long"))
	misstated.Size = 1
	for name, c := range map[string]struct {
		blobs [][]byte
		want  wire.Code
	}{
		"too deep":       {nested(tree.MaxDepth+1, "a"), wire.LimitExceeded},
		"too many":       {nested(30, "a", "b"), wire.LimitExceeded},
		"a way out":      {nested(1, ".."), wire.InvalidRequest},
		"a wrong size":   {[][]byte{tree.FormatFolder([]tree.Entry{misstated}), []byte("long")}, wire.InvalidRequest},
		"a missing blob": {version(0)[:3], wire.NotFound},
	} {
		must(0, p.Upload(t.Context(), rich, tree.Pack(c.blobs)))
		if _, err := p.Keep(t.Context(), rich, tree.SumBlob(c.blobs[0])); !wire.Is(err, c.want) {
			t.Errorf("%s: %v, and should be %s", name, err, c.want)
		}
	}
}
