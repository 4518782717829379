package blobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// Pins returns the snapshots of a project that must be kept however old they are. It is called with that project's lock
// held, so a snapshot that is admitted at the same time is either pinned already or still held.
type Pins func(project string) ([]wire.Digest, error)

// Old reports whether a pack or a use may be deleted, given its actor and when it was stored or last needed.
type Old func(actor string, at time.Time) bool

// Collect deletes the old uses, and the old packs that hold nothing of a snapshot that is pinned,
// held, or has a use left.
func (s *Store) Collect(ctx context.Context, old Old, pinned Pins) error {
	subjects, err := s.stream.Subjects(ctx, subjectRoot+">")
	names := map[string]bool{}
	for subject := range subjects {
		names[parseLabel(subject).project] = true
	}
	for name := range names {
		err = errors.Join(err, s.Project(name).collect(ctx, old, pinned))
	}
	return err
}

func (p *Set) collect(ctx context.Context, old Old, pinned Pins) error {
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	dead := map[uint64]bool{}
	for seq, pack := range p.packs {
		if old(pack.actor, pack.at) { // A younger one may be part of an upload that is under way.
			dead[seq] = true
		}
	}
	roots, err := p.dropUses(ctx, pinned, func(key useKey, u use) bool { return old(key.actor, u.last) })
	if err != nil || len(dead) == 0 {
		return err
	}
	err = p.walkBlobs(ctx, roots, func(d wire.Digest) bool {
		delete(dead, p.index[d].pack)
		return len(dead) > 0
	})
	if err != nil || len(dead) == 0 {
		return err
	}
	p.forget(dead)
	// The newest go first, since only then does JetStream shrink a block's file as it empties.
	for _, seq := range slices.Backward(slices.Sorted(maps.Keys(dead))) {
		if err := p.delete(ctx, p.packs[seq]); err != nil {
			return err
		}
		delete(p.packs, seq)
	}
	return nil
}

// dropUses deletes some uses, and returns the snapshots that must stay: those that are pinned, held, or have a use left.
func (p *Set) dropUses(ctx context.Context, pinned Pins, drop func(useKey, use) bool) ([]wire.Digest, error) {
	roots, err := pinned(p.name)
	if err != nil {
		return nil, err
	}
	roots = slices.AppendSeq(roots, maps.Keys(p.held))
	for key, u := range p.uses {
		if !drop(key, u) {
			roots = append(roots, key.root)
			continue
		}
		if err := p.delete(ctx, u.message); err != nil {
			return nil, err
		}
		delete(p.uses, key)
	}
	return roots, nil
}

func (p *Set) delete(ctx context.Context, m message) error {
	err := p.store.stream.DeleteMsg(ctx, m.seq)
	if err != nil { // An earlier attempt that timed out may have deleted it.
		next, readErr := p.store.stream.Next(ctx, m.subject(), m.seq)
		if readErr != nil || next != nil && next.Sequence == m.seq {
			return err
		}
	}
	p.store.charge(m.label, -1)
	return nil
}

// walkBlobs visits each blob of the given folders, at any depth, until visit returns false.
func (p *Set) walkBlobs(ctx context.Context, folders []wire.Digest, visit func(wire.Digest) bool) error {
	visited := map[wire.Digest]bool{}
	for len(folders) > 0 {
		d := folders[len(folders)-1]
		folders = folders[:len(folders)-1]
		if visited[d] {
			continue
		}
		visited[d] = true
		if !visit(d) {
			return nil
		}
		blob, err := p.read(ctx, d)
		if wire.Is(err, wire.NotFound) {
			continue
		} else if err != nil {
			return err
		}
		entries, _ := tree.ParseFolder(blob) // A root that was only offered may be no folder at all.
		for _, e := range entries {
			if e.Kind == tree.Folder {
				folders = append(folders, e.Blobs[0])
			}
			for _, blob := range e.Blobs {
				if !visit(blob) {
					return nil
				}
			}
		}
	}
	return nil
}
