package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// seal returns bounds that end with a sealed event. Events may follow it in its batch, so a reader
// stops at Events.
func (o *Orchestrator) seal(ctx context.Context, c access.Caller, _ wire.None) (wire.Bounds, error) {
	if damage := o.Store.Damage(); damage != nil {
		return wire.Bounds{}, damage
	}
	signer, err := o.Store.Signer()
	if err != nil {
		return wire.Bounds{}, err
	}
	last, err := o.lastSeal(ctx)
	if err == nil && last.Seq != o.Store.History.Position().Seq {
		err = o.core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
			return s.Record(now, c.Actor, "", &events.Sealed{})
		})
		if err == nil {
			last, err = o.lastSeal(ctx)
		}
	}
	if err != nil {
		return wire.Bounds{}, err
	}
	at := o.Store.History.Position()
	last.Log = at.Log
	return o.boundsAt(ctx, journal.Position{Head: last, Batch: at.Batch}, signer.Sign(last))
}

func (o *Orchestrator) lastSeal(ctx context.Context) (events.Head, error) {
	page, err := o.Store.History.Notices(ctx, wire.Filter{Types: []events.Type{events.TypeSealed}, Limit: 1}, nil)
	if err != nil || len(page.Lines) == 0 {
		return events.Head{}, err
	}
	env, err := events.ParseEnvelope(page.Lines[0])
	return events.Head{Seq: env.Seq, Hash: events.Hash(page.Lines[0])}, err
}

func (o *Orchestrator) bounds(ctx context.Context, _ access.Caller, _ wire.None) (wire.Bounds, error) {
	saved, err := o.Store.SavedCheckpoint() // First, so that it cannot be of a later event.
	if err != nil {
		return wire.Bounds{}, err
	}
	return o.boundsAt(ctx, o.Store.History.Position(), saved)
}

func (o *Orchestrator) checkLog(ctx context.Context, _ access.Caller, _ wire.None) (wire.None, error) {
	if damage := o.Store.Damage(); damage != nil {
		return wire.None{}, damage
	}
	return wire.None{}, o.Store.Journal.Check(ctx, o.Store.History.Position().Batch)
}

func (o *Orchestrator) checkCopies(ctx context.Context, _ access.Caller, _ wire.None) ([]wire.Copy, error) {
	if !o.Clustered {
		return nil, o.Store.LookAtDisk(ctx)
	}
	bounds, err := o.boundsAt(ctx, o.Store.History.Position(), "")
	if err != nil {
		return nil, err
	}
	return o.Cluster.CheckCopies(ctx, bounds)
}

func (o *Orchestrator) boundsAt(ctx context.Context, at journal.Position, checkpoint string) (wire.Bounds, error) {
	bounds := wire.Bounds{Events: at.Seq, Checkpoint: checkpoint, Fault: o.Store.Damage(), Streams: map[wire.StreamName]wire.Span{}}
	for _, name := range wire.Streams() {
		state, err := o.Store.Stream(name).State(ctx)
		if err != nil {
			return bounds, err
		}
		span := wire.Span{After: max(state.FirstSeq, 1) - 1, Last: state.LastSeq, Bytes: state.Bytes}
		if name == wire.LogStream && o.Store.Fault == nil {
			span.Last = at.Batch
		}
		bounds.Streams[name] = span
	}
	return bounds, nil
}

func (o *Orchestrator) dump(ctx context.Context, c access.Caller, dump wire.Dump) (reply wire.Messages, err error) {
	if err := access.Admins.Check(c, "a backup"); err != nil && dump.Stream != wire.LogStream && dump.Stream != wire.OutputStream {
		return reply, err
	}
	s := o.Store.Stream(dump.Stream)
	if s == nil {
		return reply, wire.Errorf(wire.InvalidRequest, "there is no stream %.40q", dump.Stream)
	}
	var window []stream.Message
	if dump.Stream == wire.LogStream {
		window, err = o.Store.Journal.Window(ctx, dump.After, dump.Last, o.Store.History.Position().Batch)
	} else {
		window, err = s.Window(ctx, stream.All, dump.After, dump.Last)
	}
	for _, msg := range window {
		reply.List = append(reply.List, wire.Message{Seq: msg.Sequence, Subject: msg.Subject, Data: msg.Data})
	}
	reply.Done = len(window) == 0 || window[len(window)-1].Sequence == dump.Last
	return reply, err
}

func (o *Orchestrator) signingKey(context.Context, access.Caller, wire.None) (string, error) {
	return o.Store.SigningKey()
}

// A rebuild of the read model outlasts any one request.
type rebuild struct {
	done chan struct{}
	err  error
}

func (r *rebuild) over() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (o *Orchestrator) rebuild(ctx context.Context, _ access.Caller, ask wire.Rebuild) (wire.Rebuilding, error) {
	o.core.Lock()
	r := o.rebuilding
	if r == nil || ask.Start && r.over() {
		r = &rebuild{done: make(chan struct{})}
		o.rebuilding = r
		o.requests.Go(func() {
			defer close(r.done)
			r.err = panics.Catch("rebuilding the read model", func() error { return o.Store.History.Rebuild(ctx) })
		})
	}
	o.core.Unlock()
	select {
	case <-r.done:
		return wire.Rebuilding{Done: true}, r.err
	case <-time.After(200 * time.Millisecond):
		return wire.Rebuilding{Read: o.Store.History.Rebuilt(), Total: o.Store.History.Position().Batch}, nil
	}
}
