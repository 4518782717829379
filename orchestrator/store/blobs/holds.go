package blobs

import (
	"context"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
)

// holds lists the snapshots that one request is using.
type holds struct {
	mu       sync.Mutex
	releases []func()
}

type holdsKey struct{}

// WithHolds returns the context for one request. A snapshot that is passed to [Set.Keep] with this context is not
// deleted until release is called, so the request has time to read or pin it.
func WithHolds(ctx context.Context) (_ context.Context, release func()) {
	h := new(holds)
	return context.WithValue(ctx, holdsKey{}, h), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, release := range h.releases {
			release()
		}
	}
}

func (p *Set) hold(ctx context.Context, root wire.Digest) {
	h, ok := ctx.Value(holdsKey{}).(*holds)
	if !ok {
		return
	}
	p.countHold(root, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.releases = append(h.releases, func() { p.countHold(root, -1) })
}

func (p *Set) countHold(root wire.Digest, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[root] += change
	if p.held[root] == 0 {
		delete(p.held, root)
	}
}
