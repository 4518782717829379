package orchestrator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

const (
	// inspectTimeout is generous: the first listing of a large mise project evaluates every template.
	inspectTimeout = 3 * time.Minute
	// reconnectTime is how long workers may take to claim again after an orchestrator has started.
	reconnectTime = 3 * wire.ClaimInterval
)

// inspectors stands for the workers that can answer questions about a source.
type inspectors struct {
	o      *Orchestrator
	source wire.Source
}

// askWorker puts a question to the best worker. If that has gone, is stopping or has no room, it asks the next.
// A question changes nothing, so asking it twice is safe.
func askWorker[Req, Resp any](ctx context.Context, op wire.Op[Req, Resp], of inspectors, req Req) (resp Resp, err error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var tried []string
	for {
		worker, last, err := of.next(tried)
		if err != nil {
			return resp, err
		}
		if worker.Own {
			resp, err = rpc.Call(ctx, of.o.worker(worker.Session), op, req)
		} else {
			watched, stop := of.o.whileAnswering(ctx, worker.Session, last)
			resp, err = rpc.Call(watched, of.o.worker(worker.Session), op, req)
			stop()
		}
		silent := ctx.Err() == nil && (errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.Canceled))
		if silent {
			of.o.note(func(s *schedule.State, _ time.Time) { s.Gone(worker.Session) })
		} else if last || !wire.Is(err, wire.Unavailable) && !wire.Is(err, wire.StoreFull) {
			return resp, err
		}
		tried = append(tried, worker.Session)
	}
}

// next returns the best worker that has not been tried, and whether it is the last.
func (i inspectors) next(tried []string) (worker schedule.Inspector, last bool, err error) {
	o, now := i.o, time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	left := slices.DeleteFunc(o.state.Inspectors(now, i.source), func(w schedule.Inspector) bool { return slices.Contains(tried, w.Session) })
	if len(left) > 0 {
		o.entrust(left[0].Session, i.source.Project)
		return left[0], len(left) == 1, nil
	}
	code := wire.NoWorker
	// Unavailable makes the caller ask again. In a cluster a worker may be moving to another node.
	if o.Clustered || now.Sub(o.startedAt) < reconnectTime || o.state.Reconnecting(now, i.source) {
		code = wire.Unavailable
	}
	return worker, false, wire.Errorf(code, "no worker is connected that can take this project: start one with `runclerk worker`")
}

// whileAnswering returns a context that ends when a worker stops answering pings: a reply that is
// lost with its sender would otherwise be waited for in vain. The last worker is given longer.
func (o *Orchestrator) whileAnswering(ctx context.Context, session string, last bool) (watched context.Context, stop func()) {
	patience := wire.ClaimInterval
	if last {
		patience = silentTime
	}
	watched, cancel := context.WithCancel(ctx)
	watch := time.AfterFunc(schedule.PingPatience, func() {
		defer cancel()
		for o.ping(watched, session, patience) {
			select {
			case <-watched.Done():
			case <-time.After(wire.ClaimInterval):
			}
		}
	})
	return watched, func() {
		watch.Stop()
		cancel()
	}
}
