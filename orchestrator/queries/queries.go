// Package queries answers questions about executions, their output and the history.
//
// It records nothing, tells only of what is durable, and never shows a caller a project that is not theirs.
package queries

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Config describes the service.
type Config struct {
	Core      *core.Core
	Store     *store.Store
	Conn      *nats.Conn // on which callers ask, so that a search can end with its caller
	Clustered bool
	// ReviewURL, if set, is where a person can approve.
	ReviewURL string
}

// A Service answers questions about executions.
type Service struct {
	Config
	searches searches
}

// New returns a service that reads the core's open executions, and the store for the rest.
func New(config Config) *Service { return &Service{Config: config} }

// Find returns the execution that a caller means, if the caller may see it.
func (svc *Service) Find(ctx context.Context, c access.Caller, ref string) (core.Progress, error) {
	id, err := svc.Store.History.Resolve(ctx, ref, c.Projects)
	if err != nil {
		return core.Progress{}, err
	}
	p, err := svc.Core.Await(ctx, id, 0, nil)
	if err == nil && (p.Status == "" || !c.Sees(p.Requested.Project)) {
		err = history.NotFound(ref)
	}
	return p, err
}

// Last returns the id of the caller's latest execution.
func (svc *Service) Last(ctx context.Context, c access.Caller, scope wire.Scope) (string, error) {
	return svc.Store.History.Last(ctx, c.Actor, scope)
}

// Look returns how an execution stands, with an excerpt of its output. It can wait for the end first.
func (svc *Service) Look(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	return svc.lookUntil(ctx, c, look, waitForEnd)
}

// LookAtNew is [Service.Look] for whoever has just asked for the execution. It does not wait for one that
// needs a person or a missing worker: the caller must learn that at once, or it would wait with nobody told.
func (svc *Service) LookAtNew(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	return svc.lookUntil(ctx, c, look, waitUnlessBlocked)
}

// A waitRule says whether a look waits for an execution that cannot start by itself.
type waitRule int

const (
	waitForEnd waitRule = iota
	waitUnlessBlocked
)

func (svc *Service) blocked(p core.Progress) bool {
	return p.Status == events.AwaitingApproval || svc.stuck(p)
}

func (svc *Service) lookUntil(ctx context.Context, c access.Caller, look wire.Look, rule waitRule) (view wire.View, err error) {
	p, err := svc.Find(ctx, c, look.ID)
	if err == nil && look.WaitMS > 0 && !p.Status.Final() && (rule == waitForEnd || !svc.blocked(p)) {
		if err := svc.blockedByDamage(p); err != nil {
			return view, err
		}
		p, err = svc.Core.Await(ctx, p.ID, milliseconds(look.WaitMS), nil)
	}
	if err != nil {
		return view, err
	}
	view = wire.View{Execution: p.Execution, Size: p.Extent.Size, Next: look.From}
	if p.Status == events.AwaitingApproval && svc.ReviewURL != "" {
		view.ReviewURL = svc.ReviewURL
	}
	if p.Status == events.Running {
		view.Denials = p.Denials
	}
	if p.Status == events.Queued {
		svc.Core.Read(func(r core.Reader) { view.Waiting = r.Waiting(time.Now(), p.ID) })
		view.Stuck = svc.stuck(p)
	} else if p.Status == events.Running && p.Requested.Remote() {
		svc.Core.Read(func(r core.Reader) { view.Waiting = r.Installing(p.ID) })
	}
	if err := svc.addKept(ctx, &view); err != nil {
		return view, err
	}
	view.OutputError = svc.erasedOutput(p)
	if view.OutputError != nil {
		return view, nil //nolint:nilerr // The record is still there.
	}
	if look.Bytes > 0 {
		view.Output, view.Next, err = svc.excerpt(ctx, c, p, look)
		if absent := outputError(err); absent != nil {
			view.Output, view.OutputError, err = [2]wire.Excerpt{}, absent, nil
		}
	}
	if err == nil && look.Content && len(p.Requested.Content) > 0 {
		var inputs wire.Inputs
		inputs, err = svc.Store.Private.Inputs(ctx, p.Requested.Inputs)
		if errors.Is(err, store.ErrGone) {
			err = nil
		}
		view.Content = inputs.Content
	}
	return view, err
}

// stuck reports whether no worker could run a queued execution. At the start of a term they get a moment to come back.
func (svc *Service) stuck(p core.Progress) (stuck bool) {
	svc.Core.Read(func(r core.Reader) { stuck = !svc.Core.AwaitsWorkers() && r.Stuck(time.Now(), p.ID) })
	return stuck
}

func milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, wire.MaxWait.Milliseconds())) * time.Millisecond
}

// Timeline returns a look at an execution, with its events and the event that trusted it.
func (svc *Service) Timeline(ctx context.Context, c access.Caller, look wire.Look) (reply wire.Timeline, err error) {
	if reply.View, err = svc.Look(ctx, c, look); err != nil {
		return reply, err
	}
	t, err := svc.Store.History.Timeline(ctx, reply.Execution.ID)
	if err != nil {
		return reply, err
	}
	// The lines were read later, and must not tell of more than the view does. Only a few changes can come between.
	if after, err := svc.Core.Await(ctx, reply.Execution.ID, 0, nil); err == nil && after.Status != reply.Execution.Status {
		look.ID, look.WaitMS = after.ID, 0
		return svc.Timeline(ctx, c, look)
	}
	reply.Lines, err = svc.withErasure(ctx, t.ID, t.Lines)
	if err != nil {
		return reply, err
	}
	trust, err := svc.Store.History.Notices(ctx, wire.Filter{Before: reply.Execution.Requested.TrustSeq + 1, Limit: 1}, nil)
	if len(trust.Lines) > 0 {
		reply.Trust = trust.Lines[0]
	}
	return reply, err
}

// History returns a page of the executions that the caller may see.
func (svc *Service) History(ctx context.Context, c access.Caller, filter wire.Filter) (wire.HistoryPage, error) {
	page, err := svc.Store.History.Executions(ctx, filter, c.Projects)
	if err == nil {
		err = svc.completePage(ctx, &page)
	}
	return page, err
}

// Notices returns a page of the events that are about no execution.
func (svc *Service) Notices(ctx context.Context, c access.Caller, filter wire.Filter) (wire.NoticePage, error) {
	if !access.Auditors.Admits(c) { // The rest is about the server as a whole.
		about := []events.Type{events.TypeRefused, events.TypeTrusted, events.TypeUntrusted, events.TypeReviewed, events.TypeNamed, events.TypePushed}
		if len(filter.Types) > 0 {
			about = slices.DeleteFunc(about, func(t events.Type) bool { return !slices.Contains(filter.Types, t) })
		}
		filter.Types = about
		if len(about) == 0 {
			return wire.NoticePage{}, access.Auditors.Check(c, "listing those events")
		}
	}
	return svc.Store.History.Notices(ctx, filter, c.Projects)
}

// blockedByDamage returns an error if damage keeps an open execution from ever ending.
func (svc *Service) blockedByDamage(p core.Progress) error {
	damage := svc.Store.Damage()
	finishing := p.Status == events.Running && svc.Store.Fault == nil
	if damage == nil || finishing || svc.Clustered && svc.Store.Fault == nil { // Another node takes over.
		return nil
	}
	return damage
}
