package blobs

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/wire"
)

// A Payer is the actor to whom stored bytes are charged, with the terms that apply.
type Payer struct {
	Actor string
	// Quota returns the most that an actor may have, given what it has now.
	Quota     func(has int64) int64
	Pinned    Pins
	Retention time.Duration
}

type snapshotOf struct {
	project string
	root    wire.Digest
}

// admit charges a payer for a message that is about to be stored. At the quota it first deletes the
// payer's own oldest snapshots, and refuses only if what is left is all needed.
func (s *Store) admit(ctx context.Context, payer Payer, l label) error {
	if err := s.loadAccounts(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	a := s.account(payer.Actor)
	s.mu.Unlock()
	a.admitting.Lock()
	defer a.admitting.Unlock()
	quota := payer.Quota(s.total(a))
	if s.total(a)+l.charge > quota {
		// Free a tenth more, so that the next uploads need not shrink again.
		if err := s.shrink(ctx, payer, a, quota/10*9-l.charge); err != nil {
			return err
		}
	}
	if s.total(a)+l.charge > quota {
		return wire.Errorf(wire.LimitExceeded, "the files do not fit in the %s of snapshots that %s may keep on the server, even with its unused ones deleted. "+
			"Have git ignore large files, wait for its executions to end, or run `runclerk snapshots prune --pushed`. An admin can free disk space or raise snapshot_quota",
			humanize.IBytes(uint64(quota)), payer.Actor)
	}
	s.charge(l, 1)
	return nil
}

func (s *Store) total(a *account) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return a.total
}

// shrink deletes the payer's least recently used data, until it has at most target bytes or nothing more can go.
func (s *Store) shrink(ctx context.Context, payer Payer, a *account, target int64) error {
	s.mu.Lock()
	names, latest := slices.Collect(maps.Keys(a.projects)), a.latest
	s.mu.Unlock()
	pinned := func(project string) ([]wire.Digest, error) {
		roots, err := payer.Pinned(project)
		if project == latest.project {
			roots = append(roots, latest.root)
		}
		return roots, err
	}
	var times []time.Time
	for _, name := range names {
		found, err := s.Project(name).timesOf(ctx, payer.Actor)
		if err != nil {
			return err
		}
		times = append(times, found...)
	}
	slices.SortFunc(times, time.Time.Compare)
	// Each round must walk the trees that stay, so the step grows by half to keep the rounds few.
	for step := 1; len(times) > 0 && s.total(a) > target; step += (step + 1) / 2 {
		taken := min(step, len(times))
		old := func(actor string, at time.Time) bool { return actor == payer.Actor && !at.After(times[taken-1]) }
		for _, name := range names {
			if err := s.Project(name).collect(ctx, old, pinned); err != nil {
				return err
			}
		}
		times = times[taken:]
	}
	return nil
}

// timesOf returns when an actor stored each of its packs, and last used each of its snapshots.
func (p *Set) timesOf(ctx context.Context, actor string) (times []time.Time, err error) {
	if err := p.lock(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	for _, pack := range p.packs {
		if pack.actor == actor {
			times = append(times, pack.at)
		}
	}
	for _, u := range p.uses {
		if u.actor == actor {
			times = append(times, u.last)
		}
	}
	return times, nil
}
