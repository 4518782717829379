package blobs

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/wire"
)

// A total sums up a folder. Folders can be shared, so a few blobs can describe an enormous tree.
type total struct {
	entries, bytes int64
	depth          int
}

// mostLacking bounds one answer. The sender offers again once it has sent those.
const mostLacking = 50_000

// Offer returns blobs that the project lacks of a snapshot. If there are none, the snapshot is
// well formed and within the limits, and is kept for the retention time from now.
func (p *Project) Offer(ctx context.Context, root wire.Digest, fresh []wire.Digest, retention time.Duration) ([]wire.Digest, error) {
	if err := p.lock(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	w := walk{Project: p, lacking: map[wire.Digest]bool{}, partial: map[wire.Digest]bool{}}
	if _, whole, err := w.folder(ctx, root, 0); err != nil {
		return nil, err
	} else if whole {
		return nil, p.use(ctx, root, retention)
	}
	for _, d := range fresh {
		w.has(d)
	}
	lacking := make([]wire.Digest, 0, len(w.lacking))
	for d := range w.lacking {
		lacking = append(lacking, d)
	}
	return lacking, nil
}

// Keep is Offer for a snapshot that the project must have already.
func (p *Project) Keep(ctx context.Context, root wire.Digest, retention time.Duration) error {
	lacking, err := p.Offer(ctx, root, nil, retention)
	if len(lacking) > 0 {
		return errCollected
	}
	return err
}

// use stores the time at most ten times in a retention, and so mostly costs nothing.
func (p *Project) use(ctx context.Context, root wire.Digest, retention time.Duration) error {
	last, now := p.uses[root], time.Now()
	if now.Sub(last.at) >= retention/10 {
		seq, err := p.store.stream.Append(ctx, p.useSubject(), binary.BigEndian.AppendUint64(root[:], uint64(now.UnixMilli())))
		if err != nil {
			return err
		}
		if p.uses[root] = (use{seq, now}); last.seq > 0 {
			return p.store.stream.DeleteMsg(ctx, last.seq)
		}
	}
	return nil
}

type walk struct {
	*Project
	lacking map[wire.Digest]bool
	partial map[wire.Digest]bool // the folders found to lack something
}

func (w *walk) has(d wire.Digest) bool {
	_, ok := w.index[d]
	if !ok && len(w.lacking) < mostLacking {
		w.lacking[d] = true
	}
	return ok
}

var errTooLarge = wire.Errorf(wire.LimitExceeded, "a snapshot takes at most %d files, %d GiB and %d levels of folders",
	snapshot.MaxFiles, snapshot.MaxBytes>>30, snapshot.MaxDepth)

func (w *walk) folder(ctx context.Context, d wire.Digest, depth int) (sum total, whole bool, err error) {
	if sum, whole = w.whole[d]; whole || w.partial[d] || !w.has(d) {
		return sum, whole, nil
	}
	if depth > snapshot.MaxDepth {
		return sum, false, errTooLarge
	}
	blob, err := w.read(ctx, d)
	if err != nil {
		return sum, false, err
	}
	entries, err := snapshot.ParseFolder(blob)
	if err != nil {
		return sum, false, err
	}
	whole = true
	for _, e := range entries {
		var complete bool
		below := total{bytes: e.Size}
		if e.Kind == snapshot.Folder {
			below, complete, err = w.folder(ctx, e.Blobs[0], depth+1)
		} else {
			complete, err = w.file(e)
		}
		sum = total{sum.entries + below.entries + 1, sum.bytes + below.bytes, max(sum.depth, below.depth+1)}
		if err == nil && (sum.entries > 2*snapshot.MaxFiles || sum.bytes > snapshot.MaxBytes || sum.depth > snapshot.MaxDepth) {
			err = errTooLarge
		}
		if whole = whole && complete; err != nil {
			return sum, false, err
		}
	}
	if w.partial[d] = !whole; whole {
		w.whole[d] = sum
	}
	return sum, whole, nil
}

func (w *walk) file(e snapshot.Entry) (whole bool, err error) {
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
