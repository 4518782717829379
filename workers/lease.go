package workers

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/workers/machine"
)

// fenceTime is how long after sending its last accepted claim a worker kills what it runs. That is
// before the orchestrator, which counts from receiving it, gives the work up as lost.
const fenceTime = wire.LeaseTime - 500*time.Millisecond

// retryInterval is how soon a claim that failed is sent again.
const retryInterval = 200 * time.Millisecond

// keepClaiming renews the lease until ctx ends or the orchestrator refuses this worker for good.
func (w *Worker) keepClaiming(ctx context.Context) error {
	announce := sync.OnceFunc(func() { close(w.ready) })
	fence := time.AfterFunc(fenceTime, w.fence)
	defer fence.Stop()
	for failing := false; ctx.Err() == nil; {
		sent, pause := time.Now(), wire.ClaimInterval
		err := w.claim(ctx)
		w.Observer.Claimed(err == nil)
		switch {
		case err == nil:
			fence.Reset(time.Until(sent.Add(fenceTime)))
			w.renew(sent)
			announce()
			if failing {
				slog.Info("the orchestrator answers again")
			}
		case wire.Is(err, wire.Unauthorized) || wire.Is(err, wire.Forbidden):
			return err
		case !failing && w.Control.IsReconnecting():
			slog.Warn("the connection to the server is lost; dialling again")
		case !failing && ctx.Err() == nil:
			slog.Warn("the orchestrator does not renew the lease", "error", err)
		}
		failing = err != nil
		if failing {
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
		case <-w.reclaim:
		case <-time.After(pause):
		}
	}
	return nil
}

// renew takes note of an accepted claim. The sandbox's helpers keep the lease too, since a worker
// that is paused can kill nothing.
func (w *Worker) renew(sent time.Time) {
	if lease := w.machine.Config.Lease; lease != nil {
		if err := lease.Set(time.Until(sent.Add(fenceTime))); err != nil {
			slog.Error("renewing the sandbox's deadline", "error", err)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renewed = sent
}

func (w *Worker) claim(ctx context.Context) error {
	w.mu.Lock()
	claim := wire.Claim{
		Worker: w.Name, Build: w.Build, Instance: w.instance, Slots: w.Slots, Pool: w.Pool, Ceiling: w.machine.Config.Ceiling,
		Sandbox: w.machine.Config.Level, Running: slices.Collect(maps.Keys(w.running)),
	}
	for id, job := range w.running {
		if len(job.denials) > 0 {
			claim.Denials = append(claim.Denials, wire.Denied{ID: id, Denials: job.denials})
		}
	}
	draining := w.draining
	if draining {
		claim.Slots = 0
	}
	w.mu.Unlock()
	if trouble := w.machine.Trouble(); trouble != nil {
		panics.Go("making room on the disk", w.machine.MakeRoom)
		if w.Fenced { // Otherwise this is the only store's disk too, and the orchestrator knows.
			claim.Trouble = trouble.Error()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wire.ClaimInterval)
	defer cancel()
	lease, err := w.sendClaim(ctx, claim)
	w.halt(lease.Halt)
	// It is drained once the orchestrator knows not to send more, and agrees that nothing is left.
	if draining && len(claim.Running) == 0 && (err != nil || lease.Assigned == 0) {
		w.noteDrained()
	}
	return err
}

// sendClaim first checks the protocol of an orchestrator that may be a new one. One of protocol 1
// would accept any claim, and start work on it.
func (w *Worker) sendClaim(ctx context.Context, claim wire.Claim) (lease wire.Lease, err error) {
	if !w.compatible {
		hello, err := rpc.Call(ctx, w.control, wire.OpHello, wire.Greet())
		if err != nil {
			return lease, err
		}
		if err := wire.CheckWorker(w.Principal, w.Name, w.Build, hello.Build); err != nil {
			return lease, err
		}
	}
	lease, err = rpc.Call(ctx, w.control, wire.OpClaim, claim)
	w.compatible = err == nil && lease.Protocol == w.Build.Protocol
	return lease, err
}

// claimNow tells the orchestrator of a change without waiting for the next claim.
func (w *Worker) claimNow() {
	select {
	case w.reclaim <- struct{}{}:
	default:
	}
}

// Drain takes no more work. The channel is closed once all that the worker has is over and reported.
func (w *Worker) Drain() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.draining = true
	w.claimNow()
	return w.drained
}

// leased reports whether the worker may start something. The caller holds the lock.
func (w *Worker) leased() bool {
	return !w.Fenced || w.renewed.IsZero() || time.Since(w.renewed) < fenceTime
}

func (w *Worker) fence() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.Fenced {
		return
	}
	for id, job := range w.running {
		slog.Warn("killing an execution, since the lease could not be renewed", "execution", id)
		job.halt(machine.ErrCutOff)
	}
}

func (w *Worker) halt(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if job := w.running[id]; job != nil {
			job.halt(context.Canceled)
		}
	}
}
