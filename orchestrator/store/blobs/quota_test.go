package blobs

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	fileBytes = 100 << 10
	quota     = 4 * fileBytes // three snapshots of one file fit, with their folders
)

var rich = Payer{Actor: "rich", Quota: func(int64) int64 { return 1 << 40 }, Pinned: pins(), Retention: time.Hour}

func everything(string, time.Time) bool { return true }

func pins(roots ...wire.Digest) Pins {
	return func(string) ([]wire.Digest, error) { return slices.Clone(roots), nil }
}

func limited(actor string, pinned ...wire.Digest) Payer {
	return Payer{Actor: actor, Quota: func(int64) int64 { return quota }, Pinned: pins(pinned...), Retention: time.Hour}
}

// noise returns the blobs of a snapshot with a file for each seed, the top folder first. They do not compress.
func noise(seeds ...byte) [][]byte {
	blobs := [][]byte{nil}
	var entries []tree.Entry
	for _, seed := range seeds {
		blob := make([]byte, fileBytes)
		must(rand.NewChaCha8([32]byte{seed}).Read(blob))
		blobs, entries = append(blobs, blob), append(entries, entry(fmt.Sprintf("%03d", seed), tree.File, blob))
	}
	blobs[0] = tree.FormatFolder(entries)
	return blobs
}

func rootOf(seeds ...byte) wire.Digest { return tree.SumBlob(noise(seeds...)[0]) }

func send(ctx context.Context, p *Set, payer Payer, seeds ...byte) error {
	blobs := noise(seeds...)
	for range 3 {
		lacking, err := p.Offer(ctx, payer, rootOf(seeds...), nil)
		if err != nil || len(lacking) == 0 {
			return err
		}
		for _, d := range lacking {
			if err := p.Upload(ctx, payer, tree.Pack([][]byte{blobs[slices.Index(sums(blobs), d)]})); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("the store keeps asking for more of %v", seeds)
}

// present returns those of the seeds, from 0 to 13, whose file the project has.
func present(ctx context.Context, p *Set) (seeds []byte) {
	for seed := range byte(14) {
		if _, err := p.Fetch(ctx, sums(noise(seed))); err == nil {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

func TestAnActorAtItsQuotaLosesItsOwnOldestUnusedSnapshots(t *testing.T) {
	ctx, js := t.Context(), streamtest.Start(t)
	store := must(Open(ctx, js, 1))
	must(0, send(ctx, store.Project("shop"), limited("bob"), 0))
	for seed := byte(1); seed < 14; seed++ {
		if seed == 7 {
			before := must(store.Usage(ctx))
			store = must(Open(ctx, js, 1))
			if after := must(store.Usage(ctx)); !maps.Equal(before, after) {
				t.Fatalf("a restart changed the totals from %v to %v", before, after)
			}
		}
		must(0, send(ctx, store.Project("shop"), limited("alice", rootOf(1)), seed))
		if has, state := must(store.Usage(ctx))["alice"], must(store.stream.State(ctx)); has > quota || state.Bytes > quota+2*fileBytes {
			t.Fatalf("alice is charged %d bytes, and the stream has %d", has, state.Bytes)
		}
	}
	if got := present(ctx, store.Project("shop")); !slices.Equal(got, []byte{0, 1, 12, 13}) {
		t.Errorf("the store has %v, and should have bob's, the pinned one and the two newest", got)
	}
}

func TestWhatIsStillWantedOutlivesWhatIsNewer(t *testing.T) {
	for name, want := range map[string]func(context.Context, *Set){
		"another actor has used it": func(ctx context.Context, p *Set) { must(p.Keep(ctx, limited("bob"), rootOf(1))) },
		"a request holds it": func(ctx context.Context, p *Set) {
			held, _ := WithHolds(ctx)
			must(p.Keep(held, limited("alice"), rootOf(1)))
		},
	} {
		ctx := t.Context()
		p := must(Open(ctx, streamtest.Start(t), 1)).Project("shop")
		must(0, send(ctx, p, limited("alice"), 1))
		want(ctx, p)
		for seed := byte(2); seed < 8; seed++ {
			must(0, send(ctx, p, limited("alice"), seed))
		}
		if got := present(ctx, p); !slices.Equal(got, []byte{1, 6, 7}) {
			t.Errorf("%s: the store has %v", name, got)
		}
	}
}

func TestTheQuotaCoversUnfinishedUploadsInAnyNumberOfProjects(t *testing.T) {
	ctx := t.Context()
	store := must(Open(ctx, streamtest.Start(t), 1))
	for seed := range byte(14) {
		must(0, store.Project(fmt.Sprint("p", seed)).Upload(ctx, limited("alice"), tree.Pack(noise(seed)[1:])))
	}
	if state := must(store.stream.State(ctx)); state.Bytes > quota {
		t.Errorf("the stream has %d bytes", state.Bytes)
	}
}

func TestASnapshotThatCannotFitIsRefusedAndTheNextIsTaken(t *testing.T) {
	ctx := t.Context()
	store := must(Open(ctx, streamtest.Start(t), 1))
	p := store.Project("shop")
	if err := send(ctx, p, limited("alice"), 1, 2, 3, 4, 5); !wire.Is(err, wire.LimitExceeded) {
		t.Fatalf("got %v", err)
	}
	must(0, send(ctx, p, limited("alice"), 6, 7, 8))
	must(0, store.Collect(ctx, everything, pins()))
	if usage, state := must(store.Usage(ctx)), must(store.stream.State(ctx)); len(usage) > 0 || state.Msgs > 0 {
		t.Errorf("%d messages are left, and these charges: %v", state.Msgs, usage)
	}
}

func TestPacksOfTheFirstVersionAreReadAndCollected(t *testing.T) {
	ctx := t.Context()
	store := must(Open(ctx, streamtest.Start(t), 1))
	must(store.stream.Append(ctx, "blobs.73686f70.pack", tree.Pack(noise(1))))
	p := store.Project("shop")
	must(p.Keep(ctx, limited("alice"), rootOf(1)))
	must(0, store.Collect(ctx, everything, pins()))
	if got := present(ctx, p); len(got) > 0 {
		t.Errorf("the store still has %v", got)
	}
}

func FuzzLabel(f *testing.F) {
	f.Add("shop", "alice", 0)
	f.Add("a.b-c", "uid 1000", 1<<20)
	f.Fuzz(func(t *testing.T, project, actor string, bytes int) {
		parseLabel(project)
		bytes &= 1<<26 - 1
		l := newLabel(project, packKind, actor, bytes)
		if got := parseLabel(l.subject()); got != l || l.charge <= int64(bytes) || l.charge > int64(bytes+bytes/16+512) {
			t.Errorf("%d bytes are labelled %+v, and read back as %+v", bytes, l, got)
		}
	})
}

func TestWritesThatTakeEffectUnacknowledgedAreAccountedFor(t *testing.T) {
	ctx, js := t.Context(), streamtest.Start(t)
	store := must(Open(ctx, js, 1))
	p := store.Project("shop")
	must(0, send(ctx, p, rich, 1))

	// An upload fails, and its pack is stored all the same.
	pack := tree.Pack(noise(2))
	over, cancel := context.WithCancel(ctx)
	cancel()
	if p.Upload(over, rich, pack) == nil {
		t.Fatal("the upload did not fail")
	}
	stray := must(store.stream.Append(ctx, newLabel("shop", packKind, rich.Actor, len(pack)).subject(), pack))
	must(0, send(ctx, p, rich, 3))
	if got, want := must(store.Usage(ctx)), must(must(Open(ctx, js, 1)).Usage(ctx)); !maps.Equal(got, want) {
		t.Errorf("the totals are %v, and the stream has %v", got, want)
	}

	// A deletion has happened without our knowing.
	must(0, store.stream.DeleteMsg(ctx, stray))
	must(0, store.Collect(ctx, everything, pins()))
	if usage, state := must(store.Usage(ctx)), must(store.stream.State(ctx)); len(usage) > 0 || state.Msgs > 0 {
		t.Errorf("after a collection the totals are %v, and the stream has %d messages", usage, state.Msgs)
	}
}
