package auditing

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/access"
)

// A rebuild of the read model outlasts any one request.
type rebuild struct {
	done chan struct{}
	err  error
}

func (r *rebuild) over() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Rebuild starts a rebuild of the read model, or says how far the one under way has come.
func (svc *Service) Rebuild(ctx context.Context, _ access.Caller, ask wire.Rebuild) (wire.Rebuilding, error) {
	svc.mu.Lock()
	r := svc.latest
	if r == nil || ask.Start && r.over() {
		r = &rebuild{done: make(chan struct{})}
		svc.latest = r
		svc.rebuilds.Go(func() {
			defer close(r.done)
			r.err = panics.Catch("rebuilding the read model", func() error { return svc.Store.History.Rebuild(ctx) })
		})
	}
	svc.mu.Unlock()
	select {
	case <-r.done:
		return wire.Rebuilding{Done: true}, r.err
	case <-time.After(200 * time.Millisecond):
		return wire.Rebuilding{Read: svc.Store.History.Rebuilt(), Total: svc.Store.History.Position().Batch}, nil
	}
}

// Wait returns once no rebuild is running. One ends with the context of the request that started it.
func (svc *Service) Wait() { svc.rebuilds.Wait() }
