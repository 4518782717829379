package sandbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events"
)

const idleLifetime = 5 * time.Minute

var errClosed = errors.New("the sandbox pool is closed")

// A HelperPool runs commands through resident helper processes, one command to a helper at a time.
// It is safe for concurrent use.
type HelperPool struct {
	maxIdle    int
	private    privateFiles
	largePipes chan struct{} // holds a token for each enlarged pipe
	retiring   sync.WaitGroup

	mu     sync.Mutex
	idle   []*helper   // the longest idle first
	expiry *time.Timer // set while idle may be non-empty
	closed bool
}

// NewHelperPool returns a pool that keeps at most idle helpers between commands, for a few minutes each.
func NewHelperPool(idle int) *HelperPool {
	return &HelperPool{maxIdle: idle, largePipes: make(chan struct{}, maxLargePipes)}
}

// Run runs a command in a view, and returns once its whole tree has ended and its output is written.
// When the main process exits, the rest is killed. When ctx ends, the tree gets SIGTERM and, five
// seconds later, SIGKILL; that is a result, not an error.
//
// An error means that the command never started, unless it is [ErrLost].
func (p *HelperPool) Run(ctx context.Context, v View, c Command) (Result, error) {
	if err := c.validate(); err != nil {
		return Result{}, err
	}
	private := p.privateAt(v.Level)
	for {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		h, err := p.take(&v)
		if err != nil {
			return Result{}, err
		}
		resident := h != nil
		if !resident {
			if h, err = startHelperFor(v.Level); err != nil {
				return Result{}, unavailable(v.Level, err)
			}
		}
		result, err := p.runOn(ctx, h, &v, private, &c)
		if !errors.Is(err, errHelperGone) {
			return result, err
		}
		if !resident {
			return Result{}, unavailable(v.Level, err)
		}
	}
}

// runOn runs the command and returns the helper to the pool. After a panic the helper's state is unknown, so it is
// stopped.
func (p *HelperPool) runOn(ctx context.Context, h *helper, v *View, private []string, c *Command) (Result, error) {
	returned := false
	defer func() {
		h.broken = h.broken || !returned
		p.release(h)
	}()
	result, err := h.run(ctx, v, private, c, p.largePipes)
	returned = true
	return result, err
}

// privateAt returns the system files to hide at a level.
func (p *HelperPool) privateAt(level events.Level) []string {
	if level == events.SandboxOff {
		return nil
	}
	return p.private.list()
}

func startHelperFor(level events.Level) (*helper, error) {
	if level == events.SandboxFull {
		return startFullHelper()
	}
	return startHelper(false)
}

// Close ends the idle helpers. Commands that are running finish, and their helpers end then.
func (p *HelperPool) Close() {
	p.mu.Lock()
	p.closed = true
	if p.expiry != nil {
		p.expiry.Stop()
	}
	for len(p.idle) > 0 {
		p.retireOldest()
	}
	p.mu.Unlock()
	p.retiring.Wait()
}

// take removes the idle helper that suits v best, or returns nil if a new one should be started.
func (p *HelperPool) take(v *View) (*helper, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	best := -1
	for i, h := range slices.Backward(p.idle) {
		if h.view != nil && h.view.equal(v) {
			best = i
			break
		}
		// While the pool has space, start a new helper and keep this one's view, which may be needed again.
		spare := h.view == nil || len(p.idle) >= p.maxIdle
		if spare && h.fits(v) && (best < 0 || p.idle[best].view != nil) {
			best = i
		}
	}
	if best < 0 {
		return nil, nil
	}
	h := p.idle[best]
	p.idle = slices.Delete(p.idle, best, best+1)
	return h, nil
}

func (p *HelperPool) release(h *helper) {
	p.mu.Lock()
	if p.closed || h.broken {
		p.mu.Unlock()
		h.stop()
		return
	}
	defer p.mu.Unlock()
	h.idleSince = time.Now()
	p.idle = append(p.idle, h)
	if len(p.idle) > p.maxIdle {
		p.retireOldest()
	}
	if p.expiry == nil {
		p.expiry = time.AfterFunc(idleLifetime, p.expire)
	}
}

func (p *HelperPool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= idleLifetime {
		p.retireOldest()
	}
	p.expiry = nil
	if len(p.idle) > 0 {
		p.expiry = time.AfterFunc(idleLifetime-time.Since(p.idle[0].idleSince), p.expire)
	}
}

func (p *HelperPool) retireOldest() {
	p.retiring.Go(p.idle[0].stop)
	p.idle = slices.Delete(p.idle, 0, 1)
}
