package blobs

import (
	"context"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/wire"
)

// Collect deletes the packs that hold nothing of a pinned snapshot, nor of one that was used within
// the retention time. It asks for a project's pins while it holds that project's lock: so a
// snapshot that is admitted meanwhile is either pinned by then, or has just been used.
func (s *Store) Collect(ctx context.Context, retention time.Duration, pinned func(project string) []wire.Digest) error {
	subjects, err := s.stream.Subjects(ctx, subjectRoot+"*.pack")
	for subject := range subjects {
		name, hexErr := hex.DecodeString(strings.TrimSuffix(strings.TrimPrefix(subject, subjectRoot), ".pack"))
		if hexErr == nil {
			err = errors.Join(err, s.Project(string(name)).collect(ctx, time.Now().Add(-retention), func() []wire.Digest { return pinned(string(name)) }))
		}
	}
	return err
}

func (p *Project) collect(ctx context.Context, cutoff time.Time, pinned func() []wire.Digest) error {
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	dead := map[uint64]bool{}
	for seq, stored := range p.packs {
		if stored.Before(cutoff) { // A younger one may be part of an upload that is under way.
			dead[seq] = true
		}
	}
	roots := pinned()
	for root, u := range p.uses {
		if !u.at.Before(cutoff) {
			roots = append(roots, root)
		} else if err := p.store.stream.DeleteMsg(ctx, u.seq); err != nil {
			return err
		} else {
			delete(p.uses, root)
		}
	}
	if err := p.spare(ctx, roots, dead); err != nil || len(dead) == 0 {
		return err
	}
	p.forget(dead)
	for seq := range dead {
		if err := p.store.stream.DeleteMsg(ctx, seq); err != nil {
			return err
		}
	}
	return nil
}

// spare takes out of dead each pack that holds something of the folders.
func (p *Project) spare(ctx context.Context, folders []wire.Digest, dead map[uint64]bool) error {
	visited := map[wire.Digest]bool{}
	for len(folders) > 0 && len(dead) > 0 {
		d := folders[len(folders)-1]
		if folders = folders[:len(folders)-1]; visited[d] {
			continue
		}
		visited[d] = true
		delete(dead, p.index[d].pack)
		blob, err := p.read(ctx, d)
		if wire.Is(err, wire.NotFound) {
			continue
		} else if err != nil {
			return err
		}
		entries, err := snapshot.ParseFolder(blob)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.Kind == snapshot.Folder {
				folders = append(folders, e.Blobs[0])
			}
			for _, blob := range e.Blobs {
				delete(dead, p.index[blob].pack)
			}
		}
	}
	return nil
}
