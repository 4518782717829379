package orchestrator

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

type handler func(context.Context, access.Caller, *nats.Msg)

type routes map[string]handler

func route[Req, Resp any](r routes, op wire.Op[Req, Resp], who access.Audience, handle func(context.Context, access.Caller, Req) (Resp, error)) {
	r[string(op)] = func(ctx context.Context, c access.Caller, msg *nats.Msg) {
		if err := who.Check(c, string(op)); err != nil {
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
	route(control, wire.OpHello, access.Everyone, o.hello)
	route(control, wire.OpStatus, access.Agents, o.status)
	route(control, wire.OpStop, access.Owner, o.stop)

	route(control, wire.OpProject, access.Agents, o.projects.Describe)
	route(control, wire.OpList, access.Agents, o.projects.List)
	route(control, wire.OpMise, access.Agents, o.projects.AskMise)
	route(control, wire.OpReview, access.Reviewers, o.projects.Review)
	route(bulk, wire.OpReadConfig, access.Reviewers, o.projects.ReadConfig)
	route(control, wire.OpTrust, access.Reviewers, o.projects.Trust)
	route(control, wire.OpUntrust, access.Reviewers, o.projects.Untrust)
	route(control, wire.OpTakeName, access.Reviewers, o.snapshots.TakeName)

	route(control, wire.OpRun, access.Agents, o.admission.Run)
	route(control, wire.OpExec, access.Agents, o.admission.Exec)
	route(control, wire.OpAttach, access.Agents, o.callers.Attach)
	route(control, wire.OpAttend, access.Agents, o.callers.Attend)
	route(control, wire.OpSignal, access.Agents, o.callers.Signal)
	route(bulk, wire.OpFeed, access.Agents, o.callers.Feed)
	route(control, wire.OpInstall, access.Agents, o.admission.Install)
	route(control, wire.OpRerun, access.Agents, o.admission.Rerun)
	route(control, wire.OpCancel, access.Agents, o.admission.Cancel)
	route(bulk, wire.OpReviewRun, access.Reviewers, o.approvals.Review)
	route(bulk, wire.OpReadRun, access.Reviewers, o.approvals.Read)
	route(control, wire.OpApprove, access.Reviewers, o.approvals.Approve)
	route(control, wire.OpReject, access.Reviewers, o.approvals.Reject)

	route(control, wire.OpLook, access.Agents, o.queries.Look)
	route(control, wire.OpSessions, access.Agents, o.sessions.List)
	route(control, wire.OpEndSession, access.Agents, o.sessions.End)
	route(control, wire.OpLast, access.Agents, o.queries.Last)
	route(control, wire.OpTimeline, access.Agents, o.queries.Timeline)
	route(bulk, wire.OpHistory, access.Agents, o.queries.History)
	route(bulk, wire.OpNotices, access.Agents, o.queries.Notices)
	route(bulk, wire.OpFrames, access.Agents, o.queries.Frames)
	route(bulk, wire.OpPassage, access.Agents, o.queries.Passage)

	route(control, wire.OpSeal, access.Auditors, o.auditing.Seal)
	route(control, wire.OpBounds, access.Auditors, o.auditing.Bounds)
	route(control, wire.OpCheckLog, access.Auditors, o.auditing.CheckLog)
	route(control, wire.OpCheckCopies, access.Auditors, o.checkCopies)
	route(control, wire.OpKey, access.Admins, o.auditing.SigningKey)
	route(control, wire.OpRebuild, access.Admins, o.auditing.Rebuild)
	route(control, wire.OpPlanErase, access.Admins, o.erasure.Plan)
	route(control, wire.OpErase, access.Admins, o.erasure.Erase)
	route(bulk, wire.OpDump, access.Auditors, o.auditing.Dump)

	route(bulk, wire.OpOffer, access.Everyone, o.snapshots.Offer)
	route(bulk, wire.OpUpload, access.Everyone, o.snapshots.Upload)
	route(bulk, wire.OpFetch, access.Everyone, o.snapshots.Fetch)
	route(control, wire.OpPush, access.Agents, o.projects.Push)
	route(control, wire.OpPrune, access.Agents, o.snapshots.Prune)

	route(control, wire.OpCreateToken, access.Admins, o.access.CreateToken)
	route(control, wire.OpRevokeToken, access.Admins, o.access.RevokeToken)
	route(control, wire.OpTokens, access.Admins, o.access.Tokens)
	route(control, wire.OpReady, access.Nodes, o.accepting)
	route(control, wire.OpIdentify, access.Nodes, o.access.Identify)
	route(control, wire.OpSignIn, access.Nodes, o.access.SignIn)
	route(control, wire.OpSignOut, access.Nodes, o.access.SignOut)
	route(control, wire.OpIdentifySignIn, access.Nodes, o.access.IdentifySignIn)

	route(control, wire.OpNeed, access.Workers, o.admission.Need)
	route(control, wire.OpClaim, access.Workers, o.leases.Claim)
	route(control, wire.OpFinish, access.Workers, o.leases.Finish)
	route(bulk, wire.OpOutput, access.Workers, o.leases.Output)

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

func (o *Orchestrator) refuseOldClient(_ context.Context, _ access.Caller, msg *nats.Msg) {
	rpc.Fail(msg, wire.OldClient(o.Hello.Build))
}

// serve answers requests until ctx ends, and then those still in flight.
func (o *Orchestrator) serve(ctx context.Context) error {
	control, bulk := o.routes()
	if err := o.core.Begin(ctx); err != nil {
		return err
	}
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
	o.core.Read(func(core.Reader) { o.closing = true })
	o.requests.Wait()
	o.auditing.Wait()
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
	o.core.Receive(func(now time.Time) { o.begin(ctx, now, principal, op, msg, handle) })
}

// begin identifies a request's caller, and starts its handler. The caller holds the decision lock.
func (o *Orchestrator) begin(ctx context.Context, now time.Time, principal, op string, msg *nats.Msg, handle handler) {
	if o.closing {
		rpc.Fail(msg, schedule.ErrStopping)
		return
	}
	if op != string(wire.OpClaim) {
		o.lastRequest = now
	}
	c, allowance, err := o.access.Enter(principal, now)
	if err != nil {
		o.Observer.Refused(wire.AsError(err).Code)
		rpc.Fail(msg, err)
		return
	}
	c.ReplyTo = msg.Reply
	o.requests.Go(func() {
		defer o.access.Leave(allowance)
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
