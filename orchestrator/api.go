package orchestrator

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// A caller is whoever sent a request, as the authenticated connection shows: never the payload.
type caller struct {
	principal string
	actor     string
	projects  []string // the only ones it may see; nil for all
}

type handler func(context.Context, caller, *nats.Msg)

type routes map[string]handler

func route[Req, Resp any](r routes, op wire.Op[Req, Resp], handle func(context.Context, caller, Req) (Resp, error)) {
	r[string(op)] = func(ctx context.Context, c caller, msg *nats.Msg) {
		op.Answer(msg, func(req Req) (Resp, error) {
			resp, err := handle(ctx, c, req)
			if err != nil && ctx.Err() != nil {
				err = schedule.ErrStopping
			}
			return resp, err
		})
	}
}

// routes returns the operations on the control connection and on the bulk one.
func (o *Orchestrator) routes() (control, bulk routes) {
	control, bulk = routes{}, routes{}
	route(control, wire.OpHello, o.hello)
	route(control, wire.OpStatus, o.status)
	route(control, wire.OpStop, o.stop)

	route(control, wire.OpProject, o.describe)
	route(control, wire.OpList, o.list)
	route(control, wire.OpMise, o.askMise)
	route(control, wire.OpReview, o.review)
	route(control, wire.OpTrust, o.trust)
	route(control, wire.OpUntrust, o.untrust)

	route(control, wire.OpRun, o.run)
	route(control, wire.OpInstall, o.install)
	route(control, wire.OpRerun, o.rerun)
	route(control, wire.OpCancel, o.cancel)
	route(control, wire.OpApprove, o.approve)
	route(control, wire.OpReject, o.reject)

	route(control, wire.OpLook, o.look)
	route(control, wire.OpTimeline, o.timeline)
	route(bulk, wire.OpHistory, o.history)
	route(bulk, wire.OpNotices, o.notices)
	route(bulk, wire.OpFrames, o.frames)

	route(control, wire.OpSeal, o.seal)
	route(control, wire.OpBounds, o.bounds)
	route(control, wire.OpKey, o.signingKey)
	route(control, wire.OpRebuild, o.rebuild)
	route(bulk, wire.OpDump, o.dump)

	route(control, wire.OpClaim, o.claim)
	route(control, wire.OpFinish, o.finish)
	route(bulk, wire.OpOutput, o.output)
	return control, bulk
}

// serve answers requests until ctx ends, and then those still in flight.
func (o *Orchestrator) serve(ctx context.Context) error {
	control, bulk := o.routes()
	for conn, routes := range map[*nats.Conn]routes{o.conn: control, o.bulk: bulk} {
		for op, handle := range routes {
			if _, err := conn.Subscribe(wire.API("*")+"."+op, func(msg *nats.Msg) { o.accept(ctx, msg, handle) }); err != nil {
				return err
			}
		}
		if err := conn.Flush(); err != nil {
			return err
		}
	}
	close(o.ready)
	<-ctx.Done()
	o.mu.Lock()
	o.closing = true
	o.mu.Unlock()
	o.requests.Wait()
	_, _ = o.conn.Flush(), o.bulk.Flush() // A caller that misses its reply asks again.
	return nil
}

func (o *Orchestrator) accept(ctx context.Context, msg *nats.Msg, handle handler) {
	principal, op := wire.Split(msg.Subject)
	// Permissions do not cover reply subjects, so a reply could otherwise be aimed at anyone.
	if !strings.HasPrefix(msg.Reply, wire.Inbox(principal)+".") {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closing {
		wire.Fail(msg, schedule.ErrStopping)
		return
	}
	if op != string(wire.OpClaim) {
		o.lastRequest = time.Now()
	}
	c := caller{principal: principal, actor: o.Owner}
	o.requests.Go(func() {
		defer func() {
			if failure := recover(); failure != nil {
				slog.Error("a request panicked", "op", op, "panic", failure, "stack", string(debug.Stack()))
				wire.Fail(msg, wire.Errorf(wire.Internal, "runclerk has a bug in %s: %v", op, failure))
			}
		}()
		handle(ctx, c, msg)
	})
}
