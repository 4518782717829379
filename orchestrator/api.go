package orchestrator

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

type handler func(context.Context, caller, *nats.Msg)

type routes map[string]handler

func route[Req, Resp any](r routes, op wire.Op[Req, Resp], who audience, handle func(context.Context, caller, Req) (Resp, error)) {
	r[string(op)] = func(ctx context.Context, c caller, msg *nats.Msg) {
		if err := who.check(c, string(op)); err != nil {
			rpc.Fail(msg, err)
			return
		}
		rpc.Answer(msg, op, func(req Req) (Resp, error) {
			resp, err := handle(ctx, c, req)
			if err != nil && ctx.Err() != nil {
				err = schedule.ErrStopping
			} else if errors.Is(err, stream.ErrNoLeader) {
				err = wire.Errorf(wire.Unavailable, "%v", err)
			}
			return resp, err
		})
	}
}

// routes returns the operations on the control connection and on the bulk one.
func (o *Orchestrator) routes() (control, bulk routes) {
	control, bulk = routes{}, routes{}
	route(control, wire.OpHello, everyone, o.hello)
	route(control, wire.OpStatus, agents, o.status)
	route(control, wire.OpStop, owner, o.stop)

	route(control, wire.OpProject, agents, o.describe)
	route(control, wire.OpList, agents, o.list)
	route(control, wire.OpMise, agents, o.askMise)
	route(control, wire.OpReview, reviewers, o.review)
	route(bulk, wire.OpReadConfig, reviewers, o.readConfig)
	route(control, wire.OpTrust, reviewers, o.trust)
	route(control, wire.OpUntrust, reviewers, o.untrust)
	route(control, wire.OpTakeName, reviewers, o.takeName)

	route(control, wire.OpRun, agents, o.run)
	route(control, wire.OpInstall, agents, o.install)
	route(control, wire.OpRerun, agents, o.rerun)
	route(control, wire.OpCancel, agents, o.cancel)
	route(bulk, wire.OpReviewRun, reviewers, o.reviewRun)
	route(bulk, wire.OpReadRun, reviewers, o.readRun)
	route(control, wire.OpApprove, reviewers, o.approve)
	route(control, wire.OpReject, reviewers, o.reject)

	route(control, wire.OpLook, agents, o.look)
	route(control, wire.OpLast, agents, o.last)
	route(control, wire.OpTimeline, agents, o.timeline)
	route(bulk, wire.OpHistory, agents, o.history)
	route(bulk, wire.OpNotices, agents, o.notices)
	route(bulk, wire.OpFrames, agents, o.frames)
	route(bulk, wire.OpPassage, agents, o.passage)

	route(control, wire.OpSeal, auditors, o.seal)
	route(control, wire.OpBounds, auditors, o.bounds)
	route(control, wire.OpCheckLog, auditors, o.checkLog)
	route(control, wire.OpCheckCopies, auditors, o.checkCopies)
	route(control, wire.OpKey, admins, o.signingKey)
	route(control, wire.OpRebuild, admins, o.rebuild)
	route(bulk, wire.OpDump, auditors, o.dump)

	route(bulk, wire.OpOffer, everyone, o.offer)
	route(bulk, wire.OpUpload, everyone, o.upload)
	route(bulk, wire.OpFetch, everyone, o.fetch)
	route(control, wire.OpPush, agents, o.push)
	route(control, wire.OpPrune, agents, o.prune)

	route(control, wire.OpCreateToken, admins, o.createToken)
	route(control, wire.OpRevokeToken, admins, o.revokeToken)
	route(control, wire.OpTokens, admins, o.tokens)
	route(control, wire.OpReady, nodes, o.accepting)
	route(control, wire.OpIdentify, nodes, o.identify)
	route(control, wire.OpSignIn, nodes, o.signIn)
	route(control, wire.OpSignOut, nodes, o.signOut)
	route(control, wire.OpIdentifySignIn, nodes, o.identifySignIn)

	route(control, wire.OpNeed, workers, o.need)
	route(control, wire.OpClaim, workers, o.claim)
	route(control, wire.OpFinish, workers, o.finish)
	route(bulk, wire.OpOutput, workers, o.output)

	control["changes"], control["review-whole"] = o.refuseOldClient, o.refuseOldClient // Only protocol 1 has these.
	return control, bulk
}

// subjects returns the handler of each subject. An operation's bare name, where that is not its
// subject, is what a client of protocol 1 asks for. Left unanswered, it would report a lost leader.
func (o *Orchestrator) subjects(ops routes) map[string]handler {
	subjects := map[string]handler{}
	for op, handle := range ops {
		subjects[wire.API("*")+"."+op] = o.refuseOldClient
		subjects[wire.Subject(wire.API("*"), op)] = handle
	}
	return subjects
}

func (o *Orchestrator) refuseOldClient(_ context.Context, _ caller, msg *nats.Msg) {
	rpc.Fail(msg, wire.OldClient(o.Hello.Build))
}

// serve answers requests until ctx ends, and then those still in flight.
func (o *Orchestrator) serve(ctx context.Context) error {
	control, bulk := o.routes()
	if o.Clustered && o.Store.Fault == nil {
		// The fence: once this is stored, the state misses nothing, and an earlier leader's writes fail.
		err := o.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
			return s.Record(now, events.System, "", &events.Led{Node: o.Hello.Node})
		})
		if err != nil {
			return err
		}
	}
	o.startedAt = time.Now()
	var subscriptions []*nats.Subscription
	for conn, routes := range map[*nats.Conn]routes{o.conn: control, o.bulk: bulk} {
		for subject, handle := range o.subjects(routes) {
			sub, err := conn.Subscribe(subject, func(msg *nats.Msg) { o.accept(ctx, msg, handle) })
			if err != nil {
				return err
			}
			subscriptions = append(subscriptions, sub)
		}
		if err := conn.Flush(); err != nil {
			return err
		}
	}
	close(o.ready)
	<-ctx.Done()
	// Callers stay connected when a term ends, so they must learn at once that nobody listens.
	for _, sub := range subscriptions {
		_ = sub.Drain() // It fails only if the connection is closed already.
	}
	o.mu.Lock()
	o.closing = true
	o.mu.Unlock()
	o.requests.Wait()
	for _, sub := range subscriptions {
		awaitDrained(sub)
	}
	_, _ = o.conn.Flush(), o.bulk.Flush() // A caller that misses its reply asks again.
	return nil
}

// awaitDrained returns once each request that was on its way to a subscription has been refused.
func awaitDrained(sub *nats.Subscription) {
	for began := time.Now(); sub.IsValid() && time.Since(began) < time.Second; {
		time.Sleep(time.Millisecond)
	}
}

func (o *Orchestrator) accept(ctx context.Context, msg *nats.Msg, handle handler) {
	principal, op := wire.Split(msg.Subject)
	// Permissions do not cover reply subjects, so a reply could otherwise be aimed at anyone.
	if !strings.HasPrefix(msg.Reply, wire.Inbox(principal)+".") {
		return
	}
	// A leader that has been paused past its lease must leave the answer to its successor.
	if o.Clustered && !o.Leading() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closing {
		rpc.Fail(msg, schedule.ErrStopping)
		return
	}
	o.state.Tick(time.Now()) // After a pause, a request may come before the next tick does.
	if op != string(wire.OpClaim) {
		o.lastRequest = time.Now()
	}
	c, allowance, err := o.enter(principal, time.Now())
	if err != nil {
		o.Observer.Refused(wire.AsError(err).Code)
		rpc.Fail(msg, err)
		return
	}
	c.replyTo = msg.Reply
	o.requests.Go(func() {
		defer o.leave(allowance)
		ctx, release := blobs.WithHolds(ctx)
		defer release()
		err := panics.Catch("answering the request "+op, func() error {
			handle(ctx, c, msg)
			return nil
		})
		if err != nil {
			rpc.Fail(msg, err)
		}
	})
}
