package leases

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// inspectTimeout is generous: the first listing of a large mise project evaluates every template.
const inspectTimeout = 3 * time.Minute

// Inspect asks how a project's config stands.
func (svc *Service) Inspect(ctx context.Context, question wire.Inspect) (wire.Inspection, error) {
	return ask(ctx, svc, wire.OpInspect, question.Source, question)
}

// AskMise asks for one of mise's views.
func (svc *Service) AskMise(ctx context.Context, question wire.AskMise) (wire.Bytes, error) {
	return ask(ctx, svc, wire.OpAskMise, question.Source, question)
}

// Resolve asks which tool and version an install would get.
func (svc *Service) Resolve(ctx context.Context, question wire.Resolve) (wire.Tool, error) {
	return ask(ctx, svc, wire.OpResolve, question.Source, question)
}

// CheckArguments asks whether a task's arguments would stay text.
func (svc *Service) CheckArguments(ctx context.Context, question wire.CheckArguments) (wire.None, error) {
	return ask(ctx, svc, wire.OpCheckArguments, question.Inputs.Source, question)
}

// Prepare asks for the tree of a folder, for a person to approve.
func (svc *Service) Prepare(ctx context.Context, question wire.Prepare) (wire.Prepared, error) {
	return ask(ctx, svc, wire.OpPrepare, question.Source, question)
}

// ReadUnstored asks for a file that a request's snapshot lacks.
func (svc *Service) ReadUnstored(ctx context.Context, question wire.ReadUnstored) (wire.Bytes, error) {
	return ask(ctx, svc, wire.OpReadUnstored, question.Source, question)
}

// NarrowSessions has the worker for a folder end what runs in its project's sessions with more than [exec] now grants.
func (svc *Service) NarrowSessions(ctx context.Context, source wire.Source, now wire.NarrowSessions) error {
	_, err := ask(ctx, svc, wire.OpNarrowSessions, source, now)
	return err
}

// ask puts a question to the best worker. If that has gone, is stopping or has no room, it asks the next.
// A question changes nothing, so asking it twice is safe.
func ask[Req, Resp any](ctx context.Context, svc *Service, op wire.Op[Req, Resp], source wire.Source, req Req) (resp Resp, err error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var tried []string
	for {
		worker, last, err := svc.nextInspector(source, tried)
		if err != nil {
			return resp, err
		}
		if worker.Own {
			resp, err = rpc.Call(ctx, svc.worker(worker.Instance), op, req)
		} else {
			watched, stop := svc.whileAnswering(ctx, worker.Instance, last)
			resp, err = rpc.Call(watched, svc.worker(worker.Instance), op, req)
			stop()
		}
		silent := ctx.Err() == nil && (errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.Canceled))
		if silent {
			svc.Core.Note(func(s *schedule.State, _ time.Time) { s.Gone(worker.Instance) })
		} else if last || !wire.Is(err, wire.Unavailable) && !wire.Is(err, wire.StoreFull) {
			return resp, err
		}
		tried = append(tried, worker.Instance)
	}
}

// nextInspector returns the best worker that has not been tried, and whether it is the last.
func (svc *Service) nextInspector(source wire.Source, tried []string) (worker schedule.Inspector, last bool, err error) {
	var left []schedule.Inspector
	var reconnecting bool
	svc.Core.Read(func(r core.Reader) {
		now := time.Now()
		left = slices.DeleteFunc(r.Inspectors(now, source), func(w schedule.Inspector) bool { return slices.Contains(tried, w.Instance) })
		if len(left) > 0 {
			svc.noteUse(left[0].Instance, source.Project)
		} else {
			reconnecting = r.Reconnecting(now, source)
		}
	})
	if len(left) > 0 {
		return left[0], len(left) == 1, nil
	}
	code := wire.NoWorker
	// Unavailable makes the caller ask again. In a cluster a worker may be moving to another node.
	if svc.Clustered || svc.Core.AwaitsWorkers() || reconnecting {
		code = wire.Unavailable
	}
	return worker, false, wire.Errorf(code, "no worker is connected that can take this project: start one with `runclerk worker`")
}

// whileAnswering returns a context that ends when a worker stops answering pings: a reply that is
// lost with its sender would otherwise be waited for in vain. The last worker is given longer.
func (svc *Service) whileAnswering(ctx context.Context, instance string, last bool) (watched context.Context, stop func()) {
	patience := wire.ClaimInterval
	if last {
		patience = silentTime
	}
	watched, cancel := context.WithCancel(ctx)
	watch := time.AfterFunc(schedule.PingPatience, func() {
		defer cancel()
		for svc.ping(watched, instance, patience) {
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
