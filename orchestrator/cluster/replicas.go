package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// streams returns the names of all that is replicated. JetStream elects a leader for each.
func streams() []string { return append(store.StreamNames(), "KV_"+bucketName) }

// current reports whether this node's replicas all keep up with a leader.
func (m *Member) current() bool {
	return !slices.ContainsFunc(streams(), func(name string) bool { return !m.broker.Current(name) })
}

// gatherLeaders asks that this node lead every stream, and reports whether it already did. With all the leaders on the
// orchestrator's node, a write saves a hop, and losing a follower costs no election.
func (m *Member) gatherLeaders(ctx context.Context) (gathered bool) {
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	elsewhere := slices.DeleteFunc(streams(), m.broker.Leads)
	var asking sync.WaitGroup
	for _, name := range elsewhere {
		if !m.broker.Current(name) {
			continue // An election is under way, or this node would lose one.
		}
		asking.Go(func() {
			ask := fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, m.name)
			// Whatever the answer, the next look shows where the leader is.
			_, _ = m.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.LEADER.STEPDOWN."+name, ask)
		})
	}
	asking.Wait()
	return len(elsewhere) == 0
}

// gatherPatience bounds how long a term waits for the streams' leaders. It can do without them.
const gatherPatience = 1500 * time.Millisecond

// gathering wraps a term to call gatherLeaders before it starts, since moving a leader drops the writes in flight. It
// calls it again regularly, in case an election has moved one away.
func (m *Member) gathering(term Term) Term {
	return func(ctx context.Context, leading func() bool) error {
		for began := time.Now(); !m.gatherLeaders(ctx) && time.Since(began) < gatherPatience; {
			if !pause(ctx, pollInterval) {
				return nil
			}
		}
		return alongside(ctx, func(ctx context.Context) {
			for pause(ctx, 2*time.Second) {
				m.gatherLeaders(ctx)
			}
		}, func() error { return term(ctx, leading) })
	}
}

// alongside runs a duty for as long as work takes.
func alongside[T any](ctx context.Context, duty func(context.Context), work func() T) T {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { duty(ctx) })
	return work()
}

// awaitCopies waits until this node's copy of each stream has every message that its leader has now. [Member.current]
// is not enough: JetStream calls a copy current while it still fetches old messages, when losing the leader would lose
// them.
func (m *Member) awaitCopies(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lagTime)
	defer cancel()
	js, err := jetstream.New(m.conn)
	if err != nil {
		return err
	}
	for _, name := range streams() {
		leaders, err := js.Stream(ctx, name)
		if err != nil {
			return err
		}
		own, err := m.broker.Copy(name)
		if err != nil {
			return err
		}
		if !awaitMessage(ctx, own, leaders.CachedInfo().State.LastSeq) {
			return fmt.Errorf("this node's copy of %s is behind", name)
		}
	}
	return nil
}

// lagTime is how long a copy gets to reach a message that the others have stored.
const lagTime = 5 * time.Second

// awaitMessage reports whether a copy reaches a sequence number within [lagTime], and before ctx ends.
func awaitMessage(ctx context.Context, own broker.Copy, seq uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, lagTime)
	defer cancel()
	for own.Last() < seq {
		if !pause(ctx, pollInterval) {
			return false
		}
	}
	return true
}
