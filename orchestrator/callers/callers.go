// Package callers serves the processes that wait for their shell commands. It answers a short command in one reply,
// passes on input and signals, and ends a command whose caller has gone.
//
// It stores no input, and lets only the actor who asked for a command feed or signal it.
package callers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Admission admits shell commands.
type Admission interface {
	Exec(context.Context, access.Caller, wire.Exec) (wire.View, error)
}

// Queries finds the executions that a caller may see, and their output.
type Queries interface {
	Find(ctx context.Context, c access.Caller, ref string) (core.Progress, error)
	Look(context.Context, access.Caller, wire.Look) (wire.View, error)
	Frames(context.Context, access.Caller, wire.ReadFrames) (wire.Messages, error)
}

// Config describes the service.
type Config struct {
	Core      *core.Core
	Admission Admission
	Queries   Queries
	// Control reaches the callers, and Bulk the workers. Shortcuts, if set, reaches the embedded worker without NATS.
	Control, Bulk *nats.Conn
	Shortcuts     *rpc.Shortcuts
	Clustered     bool
}

// A Service knows on which connection the caller of each attached command is.
type Service struct {
	Config

	mu      sync.Mutex
	watches map[string]*watch // by execution
}

// New returns a service that knows no caller yet.
func New(config Config) *Service { return &Service{Config: config, watches: map[string]*watch{}} }

// openingBytes is the most output in an opening, which is JSON. More is read in binary.
const openingBytes = 64 << 10

// Attach admits a command. It waits as long as the command's look says, or until there is much output.
func (svc *Service) Attach(ctx context.Context, c access.Caller, exec wire.Exec) (opening wire.Opening, err error) {
	wait := time.Duration(exec.Look.WaitMS) * time.Millisecond
	exec.Look = wire.Look{}
	opening.View, err = svc.Admission.Exec(ctx, c, exec)
	if err != nil {
		return opening, err
	}
	id := opening.View.Execution.ID
	if id == exec.ID { // An idempotency key may have named one that has another caller.
		svc.watch(id, c)
	}
	isMuch := func(size [2]int64) bool { return size[0]+size[1] > openingBytes }
	p, err := svc.Core.Await(ctx, id, wait, func(now core.Progress) bool {
		return isMuch(now.Extent.Size) || now.Status == events.AwaitingApproval
	})
	if err != nil {
		return opening, err
	}
	if p.Status.Final() {
		svc.forget(id)
	}
	opening.View, err = svc.Queries.Look(ctx, c, wire.Look{ID: id})
	if err == nil && !isMuch(opening.View.Size) {
		opening.Output, err = svc.Queries.Frames(ctx, c, wire.ReadFrames{ID: id})
	}
	return opening, err
}

// Attend looks at a command for its caller, who may have connected again since.
func (svc *Service) Attend(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	p, err := svc.own(ctx, c, look.ID)
	if err != nil {
		return wire.View{}, err
	}
	svc.watch(p.ID, c)
	return svc.Queries.Look(ctx, c, look)
}

// own returns a command that the caller has asked for, and attached to.
func (svc *Service) own(ctx context.Context, c access.Caller, ref string) (core.Progress, error) {
	p, err := svc.Queries.Find(ctx, c, ref)
	switch {
	case err != nil:
		return p, err
	case p.Actor != c.Actor:
		return p, wire.Errorf(wire.Forbidden, "execution %s is %s's, and nobody else may feed or signal it", p.ID, p.Actor)
	case p.Requested.Attached == nil:
		return p, wire.Errorf(wire.Conflict, "no process waits for execution %s, so it takes no input or signal: `runclerk cancel` stops it", p.ID)
	}
	return p, nil
}

// Feed passes a piece of stdin to a command, once that has started.
func (svc *Service) Feed(ctx context.Context, c access.Caller, feed wire.Feed) (wire.Fed, error) {
	p, err := svc.own(ctx, c, feed.ID)
	if err == nil && p.Started == nil {
		p, err = svc.Core.Await(ctx, p.ID, wire.MaxWait, func(now core.Progress) bool { return now.Started != nil })
	}
	switch {
	case err != nil:
		return "", err
	case p.Status.Final():
		return wire.FedOver, nil
	case p.Started == nil:
		return wire.FedLater, nil
	}
	feed.ID = p.ID
	return relay(ctx, svc, p.Execution, wire.OpFeed, feed)
}

// Signal passes a signal to a running command, and cancels one that has not started.
func (svc *Service) Signal(ctx context.Context, c access.Caller, signal wire.Signal) (bool, error) {
	p, err := svc.own(ctx, c, signal.ID)
	if err == nil && p.Started == nil && !p.Status.Final() && !signal.Name.ClosesPipe() {
		err = svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
			s.Withdraw(now, c.Actor, p.ID)
			return nil
		})
		if err == nil { // Its start may have been on its way to the log.
			p, err = svc.Core.Await(ctx, p.ID, wire.MaxWait, func(now core.Progress) bool { return now.Started != nil })
		}
		if p.Status == events.Cancelled {
			return true, err
		}
	}
	if err != nil || p.Status != events.Running {
		return false, err
	}
	signal.ID = p.ID
	return relay(ctx, svc, p.Execution, wire.OpSignal, signal)
}

// relayTimeout is well above the time for which a worker holds a feed that it has no room for.
const relayTimeout = 10 * time.Second

// relay asks a running command's worker. If that does not answer, the caller is told to ask again.
func relay[Req, Resp any](ctx context.Context, svc *Service, x events.Execution, op wire.Op[Req, Resp], req Req) (Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	resp, err := rpc.Call(ctx, rpc.Peer{Conn: svc.Bulk, Prefix: wire.BulkPrefix(x.Started.Instance), Shortcuts: svc.Shortcuts}, op, req)
	if _, answered := errors.AsType[*wire.Error](err); err != nil && !answered {
		err = wire.Errorf(wire.Unavailable, "the worker %s does not answer: %v", x.Started.Worker, err)
	}
	return resp, err
}
