package queries

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
)

const (
	// maxSearches is how many searches of output one actor runs at once. Each can keep a core busy.
	maxSearches = 2
	// turnPatience is how long a further one waits for them.
	turnPatience = 10 * time.Second
)

// searches makes each actor's searches take turns.
type searches struct {
	mu    sync.Mutex
	turns map[string]*semaphore.Weighted // by actor
}

func (s *searches) of(actor string) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns == nil {
		s.turns = map[string]*semaphore.Weighted{}
	}
	if s.turns[actor] == nil {
		s.turns[actor] = semaphore.NewWeighted(maxSearches)
	}
	return s.turns[actor]
}

// excerpt returns the output that a look asks for. A search waits for its turn, and ends with its caller.
func (svc *Service) excerpt(ctx context.Context, c access.Caller, p core.Progress, look wire.Look) (out [2]wire.Excerpt, next wire.Cursor, err error) {
	if look.Grep == "" {
		return svc.Store.Output.Excerpt(ctx, p.Extent, look, p.Status.Final())
	}
	ctx, stop := rpc.WhileAwaited(ctx, svc.Conn, c.ReplyTo)
	defer stop()
	waiting, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	turns := svc.searches.of(c.Actor)
	if turns.Acquire(waiting, 1) != nil {
		return out, look.From, wire.Errorf(wire.LimitExceeded, "%s has had %d searches running for %s, which is the limit: use simpler expressions, or ask again when they end",
			c.Actor, maxSearches, turnPatience)
	}
	defer turns.Release(1)
	return svc.Store.Output.Excerpt(ctx, p.Extent, look, p.Status.Final())
}
