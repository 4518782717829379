package orchestrator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// find returns the execution that a caller means, if the caller may see it.
func (o *Orchestrator) find(ctx context.Context, c caller, ref string) (progress, error) {
	id, err := o.Store.History.Resolve(ctx, ref, c.projects)
	if err != nil {
		return progress{}, err
	}
	p, err := o.await(ctx, id, 0, nil)
	if err == nil && (p.Status == "" || !c.sees(p.Requested.Project)) {
		err = history.NotFound(ref)
	}
	return p, err
}

func (o *Orchestrator) last(ctx context.Context, c caller, scope wire.Scope) (string, error) {
	return o.Store.History.Last(ctx, c.actor, scope)
}

func (o *Orchestrator) look(ctx context.Context, c caller, look wire.Look) (wire.View, error) {
	return o.lookUntil(ctx, c, look, func(progress) bool { return false })
}

// lookUntil does not wait if the execution already stands as the caller wants it.
func (o *Orchestrator) lookUntil(ctx context.Context, c caller, look wire.Look, settled func(progress) bool) (view wire.View, err error) {
	p, err := o.find(ctx, c, look.ID)
	if err == nil && look.WaitMS > 0 && !p.Status.Final() && !settled(p) {
		if err := o.hopeless(p); err != nil {
			return view, err
		}
		p, err = o.await(ctx, p.ID, milliseconds(look.WaitMS), nil)
	}
	if err != nil {
		return view, err
	}
	view = wire.View{Execution: p.Execution, Size: p.extent.Size, Next: look.From}
	if p.Status == events.AwaitingApproval && o.ConsoleURL != "" {
		view.ReviewURL = o.ConsoleURL + reviewPage
	}
	if p.Status == events.Running {
		view.Denials = p.denials
	}
	if p.Status == events.Queued {
		o.mu.Lock()
		view.Waiting = o.state.Waiting(time.Now(), p.ID)
		o.mu.Unlock()
		view.Stuck = o.stuck(p)
	} else if p.Status == events.Running && p.Requested.Snapshot != "" {
		o.mu.Lock()
		view.Waiting = o.state.Installing(p.ID)
		o.mu.Unlock()
	}
	if look.Bytes > 0 {
		view.Output, view.Next, err = o.excerpt(ctx, c, p, look)
		if absent := outputError(err); absent != nil {
			view.Output, view.OutputError, err = [2]wire.Excerpt{}, absent, nil
		}
	}
	if err == nil && look.Content && len(p.Requested.Content) > 0 {
		var inputs wire.Inputs
		if inputs, err = o.Store.Private.Inputs(ctx, p.Requested.Inputs); errors.Is(err, store.ErrGone) {
			err = nil
		}
		view.Content = inputs.Content
	}
	return view, err
}

// stuck gives workers a moment to come back after the orchestrator has started.
func (o *Orchestrator) stuck(p progress) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.startedAt) > reconnectTime && o.state.Stuck(time.Now(), p.ID)
}

func milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, wire.MaxWait.Milliseconds())) * time.Millisecond
}

// outputError returns the coded form of an error that says that output is not there, or nil.
func outputError(err error) *wire.Error {
	switch {
	case errors.Is(err, output.ErrRemoved):
		return wire.Errorf(wire.OutputRemoved, "%v", err)
	case errors.Is(err, frame.ErrMissing):
		return wire.Errorf(wire.StoreDamaged, "%v", err)
	}
	return nil
}

// replyBytes is the size past which a reply takes no further message.
const replyBytes = 1 << 20

// frames returns the next frames. It waits for one, or for a new status, if there is none yet.
func (o *Orchestrator) frames(ctx context.Context, c caller, read wire.ReadFrames) (reply wire.Messages, err error) {
	p, err := o.find(ctx, c, read.ID)
	if status := p.Status; err == nil && !status.Final() {
		p, err = o.await(ctx, p.ID, milliseconds(read.WaitMS), func(now progress) bool {
			return now.extent.Last > read.After || now.Status != status
		})
	}
	if err != nil {
		return reply, err
	}
	size := 0
	for frame, err := range o.Store.Output.Frames(ctx, p.extent, read.After) {
		if absent := outputError(err); absent != nil {
			return reply, absent
		} else if err != nil {
			return reply, err
		}
		reply.List = append(reply.List, wire.Message{Seq: frame.Seq, Data: frame.Frame})
		if size += len(frame.Frame); size >= replyBytes && frame.Seq < p.extent.Last {
			return reply, nil
		}
	}
	reply.Done = p.Status.Final()
	return reply, nil
}

func (o *Orchestrator) timeline(ctx context.Context, c caller, look wire.Look) (reply wire.Timeline, err error) {
	if reply.View, err = o.look(ctx, c, look); err != nil {
		return reply, err
	}
	t, err := o.Store.History.Timeline(ctx, reply.Execution.ID)
	if err != nil {
		return reply, err
	}
	// The lines were read later, and must not tell of more than the view does. Only a few changes can come between.
	if after, err := o.await(ctx, reply.Execution.ID, 0, nil); err == nil && after.Status != reply.Execution.Status {
		look.ID, look.WaitMS = after.ID, 0
		return o.timeline(ctx, c, look)
	}
	reply.Lines = t.Lines
	trust, err := o.Store.History.Notices(ctx, wire.Filter{Before: reply.Execution.Requested.TrustSeq + 1, Limit: 1}, nil)
	if len(trust.Lines) > 0 {
		reply.Trust = trust.Lines[0]
	}
	return reply, err
}

func (o *Orchestrator) history(ctx context.Context, c caller, filter wire.Filter) (wire.HistoryPage, error) {
	return o.Store.History.Executions(ctx, filter, c.projects)
}

func (o *Orchestrator) notices(ctx context.Context, c caller, filter wire.Filter) (wire.NoticePage, error) {
	if !auditors.admits(c) { // The rest is about the server as a whole.
		about := []events.Type{events.TypeRefused, events.TypeTrusted, events.TypeUntrusted, events.TypeReviewed, events.TypeNamed, events.TypePushed}
		if len(filter.Types) > 0 {
			about = slices.DeleteFunc(about, func(t events.Type) bool { return !slices.Contains(filter.Types, t) })
		}
		if filter.Types = about; len(about) == 0 {
			return wire.NoticePage{}, auditors.check(c, "listing those events")
		}
	}
	return o.Store.History.Notices(ctx, filter, c.projects)
}
