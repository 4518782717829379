package blobs

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
)

// A total sums up a folder. Folders can be shared, so a few blobs can describe an enormous tree.
type total struct {
	entries, bytes int64
	depth          int
}

// maxLacking bounds one answer. The sender offers again once it has sent those blobs.
const maxLacking = 50_000

// Offer returns the blobs of a snapshot that the project lacks. If there are none, the snapshot is well formed and
// within the limits, and is kept for the retention time from now.
func (p *Set) Offer(ctx context.Context, payer Payer, root wire.Digest, fresh []wire.Digest) ([]wire.Digest, error) {
	p.store.mu.Lock()
	p.store.account(payer.Actor).latest = snapshotOf{p.name, root}
	p.store.mu.Unlock()
	_, lacking, err := p.offer(ctx, payer, root, fresh)
	return lacking, err
}

// Keep is Offer for a snapshot that the project must have already, and holds it as [WithHolds] says.
// It returns about how much of a disk its files take once they are checked out.
func (p *Set) Keep(ctx context.Context, payer Payer, root wire.Digest) (disk.Amount, error) {
	const blockBytes = 4 << 10
	p.hold(ctx, root)
	sum, lacking, err := p.offer(ctx, payer, root, nil)
	if len(lacking) > 0 {
		return disk.Amount{}, errCollected
	}
	return disk.Amount{Bytes: sum.bytes + sum.entries*blockBytes, Inodes: sum.entries}, err
}

func (p *Set) offer(ctx context.Context, payer Payer, root wire.Digest, fresh []wire.Digest) (sum total, lacking []wire.Digest, err error) {
	sum, lacking, stored, err := p.check(ctx, payer, root, fresh)
	if stored {
		// A use is never refused, but it is charged, and so it pushes out older ones.
		err = p.store.admit(ctx, payer, label{project: p.name, actor: payer.Actor})
		if wire.Is(err, wire.LimitExceeded) {
			err = nil
		}
	}
	return sum, lacking, err
}

// check walks a snapshot, and records its use if it is complete. stored reports whether that appended a message.
func (p *Set) check(ctx context.Context, payer Payer, root wire.Digest, fresh []wire.Digest) (sum total, lacking []wire.Digest, stored bool, err error) {
	if err := p.lock(ctx); err != nil {
		return sum, nil, false, err
	}
	defer p.mu.Unlock()
	w := walk{Set: p, lacking: map[wire.Digest]bool{}, partial: map[wire.Digest]bool{}}
	sum, whole, err := w.folder(ctx, root, 0)
	if err != nil {
		return sum, nil, false, err
	}
	if whole {
		stored, err = p.use(ctx, useKey{root, payer.Actor}, payer.Retention)
		return sum, nil, stored, err
	}
	for _, d := range fresh {
		w.has(d)
	}
	return sum, slices.Collect(maps.Keys(w.lacking)), false, nil
}

// use records that a snapshot was needed. It appends a message at most ten times per retention period, so most calls
// cost nothing.
func (p *Set) use(ctx context.Context, by useKey, retention time.Duration) (stored bool, err error) {
	earlier, now := p.uses[by].message, time.Now()
	if now.Sub(earlier.at) < retention/10 {
		p.uses[by] = use{earlier, now}
		return false, nil
	}
	data := binary.BigEndian.AppendUint64(by.root[:], uint64(now.UnixMilli()))
	l := newLabel(p.name, useKind, by.actor, len(data))
	seq, err := p.append(ctx, l, data)
	if err != nil {
		return false, err
	}
	p.store.charge(l, 1)
	p.uses[by] = use{message{l, seq, now}, now}
	if earlier.seq > 0 {
		err = p.delete(ctx, earlier)
	}
	return err == nil, err
}

type walk struct {
	*Set
	lacking map[wire.Digest]bool
	partial map[wire.Digest]bool // the folders found to lack something
}

func (w *walk) has(d wire.Digest) bool {
	_, ok := w.index[d]
	if !ok && len(w.lacking) < maxLacking {
		w.lacking[d] = true
	}
	return ok
}

var errTooLarge = wire.Errorf(wire.LimitExceeded, "a snapshot takes at most %d files, %d GiB and %d levels of folders",
	tree.MaxFiles, tree.MaxBytes>>30, tree.MaxDepth)

func (w *walk) folder(ctx context.Context, d wire.Digest, depth int) (sum total, whole bool, err error) {
	sum, whole = w.whole[d]
	if whole || w.partial[d] || !w.has(d) {
		return sum, whole, nil
	}
	if depth > tree.MaxDepth {
		return sum, false, errTooLarge
	}
	blob, err := w.read(ctx, d)
	if err != nil {
		return sum, false, err
	}
	entries, err := tree.ParseFolder(blob)
	if err != nil {
		return sum, false, err
	}
	whole = true
	for _, e := range entries {
		var complete bool
		below := total{bytes: e.Size}
		if e.Kind == tree.Folder {
			below, complete, err = w.folder(ctx, e.Blobs[0], depth+1)
		} else {
			complete, err = w.file(e)
		}
		sum = total{sum.entries + below.entries + 1, sum.bytes + below.bytes, max(sum.depth, below.depth+1)}
		if err == nil && (sum.entries > 2*tree.MaxFiles || sum.bytes > tree.MaxBytes || sum.depth > tree.MaxDepth) {
			err = errTooLarge
		}
		whole = whole && complete
		if err != nil {
			return sum, false, err
		}
	}
	w.partial[d] = !whole
	if whole {
		w.whole[d] = sum
	}
	return sum, whole, nil
}

func (w *walk) file(e tree.Entry) (whole bool, err error) {
	whole = true
	for i, d := range e.Blobs {
		if !w.has(d) {
			whole = false
		} else if int64(w.index[d].size) != e.BlobSize(i) {
			return false, wire.Errorf(wire.InvalidRequest, "the snapshot misstates the size of %q", e.Name)
		}
	}
	return whole, nil
}
