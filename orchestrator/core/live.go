package core

import (
	"context"
	"iter"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// A Live is an open execution as others may see it: only what is durable. The decision lock
// guards its fields.
type Live struct {
	Progress
	Inputs *wire.Inputs // nil once a restart has left them only in the private store
	Result string       // the snapshot of changed files that its worker has offered
	sealed bool         // its end is decided, so it takes no more output
	// changed is closed and replaced at each new status or frame. done is closed at the last.
	changed, done chan struct{}
}

// Progress is an execution with the output that it has so far.
type Progress struct {
	events.Execution
	Extent  output.Extent
	Denials []events.Denial // as its worker last claimed
}

// Live returns an open execution, or nil. The caller holds the decision lock.
func (c *Core) Live(id string) *Live { return c.live[id] }

// AllLive returns the open executions, in no order. The caller holds the decision lock.
func (c *Core) AllLive() iter.Seq[*Live] { return maps.Values(c.live) }

// KeepInputs keeps in memory the inputs of an execution that the calling decision has just requested,
// so that its start need not read them back.
func (c *Core) KeepInputs(id string, inputs *wire.Inputs) { c.liveFor(id).Inputs = inputs }

func (c *Core) liveFor(id string) *Live {
	l := c.live[id]
	if l == nil {
		l = &Live{changed: make(chan struct{}), done: make(chan struct{})}
		c.live[id] = l
	}
	return l
}

// RunsOn reports whether the execution is running on one of a principal's workers.
func (l *Live) RunsOn(principal string) bool {
	return l.Status == events.Running && strings.HasPrefix(l.Started.Instance, wire.Instance(principal, ""))
}

// Sealed reports whether the execution's end is decided, so that it takes no more output.
func (l *Live) Sealed() bool { return l.sealed }

// Grow notes that a frame has been stored, which brings the output to a size, and wakes its readers.
func (l *Live) Grow(frame uint64, size [2]int64) {
	l.Extent.Last, l.Extent.Size = frame, size
	l.signal()
}

func (l *Live) signal() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// restoreLive makes the live entries of the executions that an earlier term left open.
func (c *Core) restoreLive(ctx context.Context) (err error) {
	for _, e := range c.standing {
		if e.AboutExecution() {
			if err := c.liveFor(e.Subject).Apply(e); err != nil {
				return err
			}
		}
	}
	for _, l := range c.live {
		l.Extent = output.ExtentOf(l.Execution)
		if l.Status == events.Running {
			if l.Extent, err = c.config.Store.Output.Recover(ctx, l.Execution); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare completes decided events with what only the orchestrator knows: how much output it stored.
func (c *Core) prepare(ready []events.Event) {
	for _, e := range ready {
		switch data := e.Data.(type) {
		case *events.Requested:
			c.liveFor(e.Subject)
		case *events.Finished:
			l := c.liveFor(e.Subject)
			l.sealed, data.LastFrame = true, l.Extent.Last
			for i, stream := range []*events.Stream{&data.Stdout, &data.Stderr} {
				if stream.Bytes != l.Extent.Size[i] {
					*stream = events.Stream{Bytes: l.Extent.Size[i]}
				}
			}
		}
	}
}

// committed acts on a batch that has become durable.
func (c *Core) committed(batch journal.Batch) error {
	if err := c.config.Store.Committed(batch); err != nil {
		return err
	}
	var changed []events.Execution
	defer func() { // Outside the lock: stderr may be a pipe that nobody is reading.
		for _, x := range changed {
			slog.Log(context.Background(), slog.LevelInfo, "execution", "execution", x.ID, "status", x.Status,
				"task", x.Requested.Task, "project", x.Requested.Project, "actor", x.Actor)
		}
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range batch.Events {
		if !e.AboutExecution() {
			continue
		}
		l := c.liveFor(e.Subject)
		if err := l.Apply(e); err != nil {
			return err
		}
		c.config.Observer.Changed(e, l.Execution)
		changed = append(changed, l.Execution)
		switch e.Data.(type) {
		case *events.Requested:
			l.Extent = output.ExtentOf(l.Execution)
		case *events.Started:
			l.Extent = output.ExtentOf(l.Execution)
			c.workers.Assign(l)
		case *events.Cancelling:
			c.workers.Halt(l)
		case *events.Finished:
			delete(c.live, l.ID)
			close(l.done)
		}
		l.signal()
	}
	return nil
}

// Await returns how an execution stands once it is over, the time is up, or ctx ends.
// If enough is given, it also returns as soon as that accepts a new status or new output.
func (c *Core) Await(ctx context.Context, id string, wait time.Duration, enough func(Progress) bool) (Progress, error) {
	c.mu.Lock()
	l := c.live[id]
	durable := l != nil && l.Status != ""
	c.mu.Unlock()
	if !durable {
		x, err := c.config.Store.History.Get(ctx, id)
		return Progress{Execution: x, Extent: output.ExtentOf(x)}, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(wait, wire.MaxWait))
	defer cancel()
	for {
		c.mu.Lock()
		now, next := l.Progress, l.changed
		c.mu.Unlock()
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
