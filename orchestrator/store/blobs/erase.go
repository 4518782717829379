package blobs

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// Erase forgets the uses of some snapshots, and then deletes every blob that belongs to no snapshot that is pinned,
// held or has a use left. It walks only what stays, so it can be repeated after a crash. An upload that is under way
// may lose blobs, and its next offer asks for them again.
func (p *Set) Erase(ctx context.Context, snapshots []wire.Digest, pinned Pins) error {
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	roots, err := p.dropUses(ctx, pinned, func(key useKey, _ use) bool { return slices.Contains(snapshots, key.root) })
	if err != nil {
		return err
	}
	needed := map[wire.Digest]bool{}
	err = p.walkBlobs(ctx, roots, func(d wire.Digest) bool {
		needed[d] = true
		return true
	})
	if err != nil {
		return err
	}
	for _, seq := range slices.Sorted(maps.Keys(p.packs)) {
		if err := p.repack(ctx, p.packs[seq], needed); err != nil {
			p.index = nil // It is read again from the stream.
			return err
		}
	}
	return nil
}

// repack replaces a pack that has a blob which is not needed by one with only the others.
func (p *Set) repack(ctx context.Context, old message, needed map[wire.Digest]bool) error {
	msg, err := p.store.stream.Next(ctx, old.subject(), old.seq)
	if err != nil || msg == nil || msg.Sequence != old.seq {
		return err
	}
	blobs, _ := tree.Unpack(msg.Data) // A damaged pack has no blobs.
	kept := slices.DeleteFunc(slices.Clone(blobs), func(blob []byte) bool { return !needed[tree.SumBlob(blob)] })
	if len(kept) == len(blobs) {
		return nil
	}
	p.forget(map[uint64]bool{old.seq: true})
	if len(kept) > 0 {
		pack := tree.Pack(kept)
		l := newLabel(p.name, packKind, old.actor, len(pack))
		seq, err := p.store.stream.Append(ctx, l.subject(), pack)
		if err != nil {
			return err
		}
		p.store.charge(l, 1)
		p.add(message{l, seq, time.Now()}, kept, sums(kept))
	}
	p.store.packs.Remove(old.seq)
	delete(p.packs, old.seq)
	return p.delete(ctx, old)
}
