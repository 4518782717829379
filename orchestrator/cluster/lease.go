package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// The lease is one key, which its holder keeps rewriting. Another node takes it after seeing no change for leaseTime on
// its own clock, so no two clocks are ever compared.
const (
	leaseTime     = 3 * time.Second
	renewInterval = 500 * time.Millisecond
	// followInterval is how often a follower brings its read model up to date, so that it can lead at once.
	followInterval = 5 * time.Second
)

// A Term is one node's time as leader. It must return soon after its context ends, and may act only
// while leading reports true.
type Term func(ctx context.Context, leading func() bool) error

// CatchUp returns once this node's replicas and read model have reached the others', or ctx ends.
// A node that led before that would keep everyone waiting.
func (m *Member) CatchUp(ctx context.Context) {
	waiting := newWaiting("catching up with the other nodes")
	for ctx.Err() == nil {
		err := errors.New("a stream has no leader, or this node's copy is behind")
		if m.current() {
			err = m.awaitCopies(ctx)
		}
		if err == nil {
			err = store.Follow(ctx, m.store)
		}
		if _, damaged := errors.AsType[*events.Break](err); err == nil || damaged { // Only a leader can report damage, so this node must be able to lead.
			m.caughtUp.Store(true)
			return
		}
		waiting.pause(ctx, err)
	}
}

// CaughtUp reports whether [Member.CatchUp] has succeeded.
func (m *Member) CaughtUp() bool { return m.caughtUp.Load() }

// Run serves a term whenever this node wins the lease, until ctx ends.
func (m *Member) Run(ctx context.Context, term Term) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { m.watchPeers(ctx) })
	for {
		held := alongside(ctx, m.follow, func() *lease { return m.campaign(ctx) })
		if held == nil {
			return
		}
		slog.Info("leading")
		err := held.serve(ctx, m.whileFit(m.gathering(term)))
		slog.Info("no longer leading")
		if err != nil && ctx.Err() == nil {
			slog.Warn("the term ended", "cause", err)
			pause(ctx, renewInterval) // Another node gets the first try.
		}
	}
}

// whileFit ends a term when another node would serve better, and when JetStream has been restarted
// after a failed write.
func (m *Member) whileFit(term Term) Term {
	return func(ctx context.Context, leading func() bool) error {
		ctx, end := context.WithCancel(ctx)
		defer end()
		working := m.broker.Working()
		return alongside(ctx, func(ctx context.Context) {
			defer end()
			for pause(ctx, pollInterval) && m.broker.Working() == working {
				if trouble := m.Yielding(); trouble != nil {
					slog.Warn("leaving the lead to another node", "cause", trouble)
					return
				}
			}
		}, func() error { return term(ctx, leading) })
	}
}

func (m *Member) follow(ctx context.Context) {
	for pause(ctx, followInterval) {
		if err := store.Follow(ctx, m.store); err != nil && ctx.Err() == nil {
			slog.Debug("following the log", "error", err)
		}
	}
}

// campaign returns the lease once it holds it, or nil if ctx ends first.
func (m *Member) campaign(ctx context.Context) *lease {
	l := &lease{bucket: m.bucket, holder: m.life}
	for changed := time.Now(); ctx.Err() == nil; pause(ctx, pollInterval) {
		entry, err := l.read(ctx)
		free := errors.Is(err, jetstream.ErrKeyNotFound)
		if err == nil && entry.Revision() >= l.revision { // A replica that lags may answer with an older one.
			if entry.Revision() > l.revision {
				l.revision, changed = entry.Revision(), time.Now()
			}
			free = len(entry.Value()) == 0 || string(entry.Value()) == l.holder
		}
		if (free || time.Since(changed) > leaseTime) && m.current() && m.Yielding() == nil && l.renew(ctx) == nil {
			return l
		}
	}
	return nil
}

// A lease is one node's view of the key.
type lease struct {
	bucket   jetstream.KeyValue
	holder   string
	revision uint64
	renewed  atomic.Pointer[time.Time] // when the last renewal that succeeded was sent
}

func (l *lease) held() bool { return time.Since(*l.renewed.Load()) < leaseTime }

func (l *lease) read(ctx context.Context) (jetstream.KeyValueEntry, error) {
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	return l.bucket.Get(ctx, leaseKey)
}

func (l *lease) write(ctx context.Context, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*renewInterval)
	defer cancel()
	revision, err := l.bucket.Update(ctx, leaseKey, []byte(holder), l.revision)
	if err == nil {
		l.revision = revision
	}
	return err
}

func (l *lease) renew(ctx context.Context) error {
	sent := time.Now()
	err := l.write(ctx, l.holder)
	if err == nil {
		l.renewed.Store(&sent)
	}
	return err
}

// serve runs a term, and ends it if the lease cannot be renewed in time.
func (l *lease) serve(ctx context.Context, term Term) error {
	life := context.WithoutCancel(ctx) // The lease is kept until the term has ended.
	ctx, end := context.WithCancel(ctx)
	defer end()
	over := make(chan error, 1)
	go func() { over <- term(ctx, l.held) }()
	for wait := renewInterval; ; {
		select {
		case err := <-over:
			_ = l.write(life, "") // Otherwise it lapses.
			return err
		case <-time.After(wait):
		}
		wait = renewInterval
		if !l.held() { // Requests have gone unanswered, so their senders must see a new term.
			end()
		} else if l.renew(life) != nil {
			wait = pollInterval
			// A renewal can land without being acknowledged.
			if entry, err := l.read(life); err == nil && string(entry.Value()) == l.holder {
				l.revision = max(l.revision, entry.Revision())
			}
		}
	}
}
