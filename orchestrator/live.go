package orchestrator

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// A live is an open execution as others may see it: only what is durable. The orchestrator's lock
// guards its fields.
type live struct {
	progress
	inputs *wire.Inputs // nil once a restart has left them only in the private store
	result string       // the snapshot of changed files that its worker has offered
	sealed bool         // its end is decided, so it takes no more output
	// changed is closed and replaced at each new status or frame. done is closed at the last.
	changed, done chan struct{}
}

// progress is an execution with the output that it has so far.
type progress struct {
	events.Execution
	extent  output.Extent
	denials []events.Denial // as its worker last claimed
}

func (o *Orchestrator) liveFor(id string) *live {
	l := o.live[id]
	if l == nil {
		l = &live{changed: make(chan struct{}), done: make(chan struct{})}
		o.live[id] = l
	}
	return l
}

// runsOn reports whether the execution is running on one of the caller's workers.
func (l *live) runsOn(c caller) bool {
	return l.Status == events.Running && strings.HasPrefix(l.Started.Session, wire.Session(c.principal, ""))
}

func (l *live) signal() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// revive makes the live entries of the executions that an earlier term left open.
func (o *Orchestrator) revive(ctx context.Context, standing []events.Event) (err error) {
	for _, e := range standing {
		if e.AboutExecution() {
			if err := o.liveFor(e.Subject).Apply(e); err != nil {
				return err
			}
		}
	}
	for _, l := range o.live {
		if l.extent = output.ExtentOf(l.Execution); l.Status == events.Running {
			o.entrust(l.Started.Session, l.Requested.Project)
			if l.extent, err = o.Store.Output.Recover(ctx, l.Execution); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare completes decided events with what only the orchestrator knows: how much output it stored.
func (o *Orchestrator) prepare(ready []events.Event) {
	for _, e := range ready {
		switch data := e.Data.(type) {
		case *events.Requested:
			o.liveFor(e.Subject)
		case *events.Finished:
			l := o.liveFor(e.Subject)
			l.sealed, data.LastFrame = true, l.extent.Last
			for i, stream := range []*events.Stream{&data.Stdout, &data.Stderr} {
				if stream.Bytes != l.extent.Size[i] {
					*stream = events.Stream{Bytes: l.extent.Size[i]}
				}
			}
		}
	}
}

// committed acts on a batch that has become durable.
func (o *Orchestrator) committed(batch journal.Batch) error {
	if err := o.Store.Committed(batch); err != nil {
		return err
	}
	var changed []events.Execution
	defer func() { // Outside the lock: stderr may be a pipe that nobody is reading.
		for _, x := range changed {
			slog.Log(context.Background(), slog.LevelInfo, "execution", "execution", x.ID, "status", x.Status,
				"task", x.Requested.Task, "project", x.Requested.Project, "actor", x.Actor)
		}
	}()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, e := range batch.Events {
		if !e.AboutExecution() {
			continue
		}
		l := o.liveFor(e.Subject)
		if err := l.Apply(e); err != nil {
			return err
		}
		o.Observer.Changed(e, l.Execution)
		changed = append(changed, l.Execution)
		switch e.Data.(type) {
		case *events.Requested:
			l.extent = output.ExtentOf(l.Execution)
		case *events.Started:
			l.extent = output.ExtentOf(l.Execution)
			o.assign(l)
		case *events.Cancelling:
			logFailure("halting an execution", rpc.Send(o.worker(l.Started.Session), wire.OpHalt, wire.Lease{Halt: []string{l.ID}}))
		case *events.Finished:
			delete(o.live, l.ID)
			close(l.done)
		}
		l.signal()
	}
	return nil
}

func (o *Orchestrator) worker(session string) rpc.Peer {
	return rpc.Peer{Conn: o.conn, Prefix: wire.WorkerPrefix(session), Shortcuts: o.Shortcuts}
}

// assign hands a started execution to its worker. If the message is lost, the worker's next claim
// shows that, and it is sent again. The caller holds the lock.
func (o *Orchestrator) assign(l *live) {
	x := l.Execution
	o.entrust(x.Started.Session, x.Requested.Project)
	send := func(inputs wire.Inputs) {
		assignment := wire.Assignment{ID: x.ID, Requested: x.Requested, Sandbox: x.Started.Sandbox, Inputs: inputs}
		logFailure("assigning an execution", rpc.Send(o.worker(x.Started.Session), wire.OpAssign, assignment))
	}
	if l.inputs != nil {
		send(*l.inputs)
		return
	}
	panics.Go("assigning an execution", func() {
		inputs, err := o.Store.Private.Inputs(context.Background(), x.Requested.Inputs)
		if err == nil {
			send(inputs)
		} else if errors.Is(err, store.ErrGone) {
			end := &events.Finished{Status: events.Errored, Reason: "the caller's environment for it is no longer stored: ask again"}
			err = o.decide(store.Outcome, func(s *schedule.State, now time.Time) error { return s.Finish(now, x.Started.Session, x.ID, end) })
		}
		logFailure("reading an execution's inputs", err)
	})
}

// await returns how an execution stands once it is over, the time is up, or ctx ends.
// With a test, it also returns as soon as that accepts a new status or new output.
func (o *Orchestrator) await(ctx context.Context, id string, wait time.Duration, enough func(progress) bool) (progress, error) {
	o.mu.Lock()
	l := o.live[id]
	durable := l != nil && l.Status != ""
	o.mu.Unlock()
	if !durable {
		x, err := o.Store.History.Get(ctx, id)
		return progress{Execution: x, extent: output.ExtentOf(x)}, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(wait, wire.MaxWait))
	defer cancel()
	for {
		o.mu.Lock()
		now, next := l.progress, l.changed
		o.mu.Unlock()
		if enough == nil {
			next = l.done
		}
		if now.Status.Final() || ctx.Err() != nil || enough != nil && enough(now) {
			return now, nil
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}
