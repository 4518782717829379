package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/orchestrator/store"
)

// The lease is one key, which its holder keeps rewriting. The others take it once they have seen it
// stand still for leaseTime on their own clocks, so no two clocks are ever compared.
const (
	leaseTime     = 3 * time.Second
	renewInterval = 500 * time.Millisecond
	// followInterval is how often a follower brings its read model up to date, so that it can lead at once.
	followInterval = 5 * time.Second
)

// A Term is one node's time as leader. It must return soon after its context ends, and may act only
// while leading reports true.
type Term func(ctx context.Context, leading func() bool) error

// Run serves a term whenever this node wins the lease, until ctx ends.
func (m *Member) Run(ctx context.Context, term Term) {
	for {
		revision, won := m.campaign(ctx)
		if !won {
			return
		}
		slog.Info("leading")
		err := m.lead(ctx, revision, term)
		if slog.Info("no longer leading"); err != nil && ctx.Err() == nil {
			slog.Warn("the term ended", "cause", err)
			pause(ctx, 2*pollInterval) // Another node gets the first try.
		}
	}
}

// campaign follows the log until it holds the lease.
func (m *Member) campaign(ctx context.Context) (revision uint64, won bool) {
	following, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	follower.Go(func() {
		for pause(following, followInterval) {
			if err := store.Follow(following, m.store); err != nil && following.Err() == nil {
				slog.Debug("following the log", "error", err)
			}
		}
	})
	var seen uint64
	for changed := time.Now(); ctx.Err() == nil; pause(ctx, pollInterval) {
		attempt, cancel := context.WithTimeout(ctx, renewInterval)
		lease, err := m.bucket.Get(attempt, leaseKey)
		free := errors.Is(err, jetstream.ErrKeyNotFound)
		if err == nil && lease.Revision() >= seen { // A replica that lags may answer with an older one.
			if lease.Revision() > seen {
				seen, changed = lease.Revision(), time.Now()
			}
			free = len(lease.Value()) == 0 || string(lease.Value()) == m.life
		}
		if free || seen > 0 && time.Since(changed) > leaseTime {
			revision, err = m.bucket.Update(attempt, leaseKey, []byte(m.life), seen)
			won = err == nil
		}
		if cancel(); won {
			return revision, true
		}
	}
	return 0, false
}

func (m *Member) lead(ctx context.Context, revision uint64, term Term) error {
	var renewed atomic.Pointer[time.Time] // when the last renewal that succeeded was sent
	renewed.Store(new(time.Now().Add(-renewInterval)))
	leading := func() bool { return time.Since(*renewed.Load()) < leaseTime }
	ctx, end := context.WithCancel(ctx)
	defer end()
	over := make(chan error, 1)
	go func() { over <- term(ctx, leading) }()
	write := func(value string) error {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*renewInterval)
		defer cancel()
		next, err := m.bucket.Update(attempt, leaseKey, []byte(value), revision)
		if err == nil {
			revision = next
		}
		return err
	}
	for {
		select {
		case err := <-over:
			_ = write("") // Otherwise it lapses.
			return err
		case <-time.After(renewInterval):
		}
		sent := time.Now()
		if !leading() { // Requests have gone unanswered, so their senders must see a new term.
			end()
		} else if write(m.life) == nil {
			renewed.Store(&sent)
		}
	}
}
