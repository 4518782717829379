package core

import (
	"context"
	"log/slog"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// A live is an open execution as others may see it: only what is durable. The decision lock
// guards its fields.
type live struct {
	Progress
	inputs *wire.Inputs // nil once a restart has left them only in the private store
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

// KeepInputs keeps in memory the inputs of an execution that the calling decision has just requested,
// so that its start need not read them back.
func (c *Core) KeepInputs(id string, inputs *wire.Inputs) { c.liveFor(id).inputs = inputs }

func (c *Core) liveFor(id string) *live {
	l := c.live[id]
	if l == nil {
		l = &live{changed: make(chan struct{}), done: make(chan struct{})}
		c.live[id] = l
	}
	return l
}

// Claim renews the lease of a worker's instance, and notes the denials that it reports. Whatever the
// worker was given and has not received is assigned again. It needs no room on the disk.
func (c *Core) Claim(instance string, claim wire.Claim) (lease wire.Lease, err error) {
	commit := c.Note(func(s *schedule.State, now time.Time) {
		for _, d := range claim.Denials {
			if l := c.live[d.ID]; l != nil && l.Status == events.Running && l.Started.Instance == instance {
				l.Denials = d.Denials
			}
		}
		var missing []string
		lease, missing = s.Claim(now, instance, claim)
		for _, id := range missing {
			if l := c.live[id]; l.Status == events.Running {
				c.workers.Assign(l.Execution, l.inputs)
			}
		}
	})
	if commit != nil {
		err = commit.Wait()
	}
	return lease, err
}

// OutputExtent returns how far an execution's output reaches, if a principal's workers may add to it.
func (c *Core) OutputExtent(principal, id string) (output.Extent, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.live[id]
	if l == nil || !l.runsOn(principal) || l.sealed {
		return output.Extent{}, false
	}
	return l.Extent, true
}

// GrowOutput notes that the frame of a seq has been stored, and wakes the output's readers. It reports
// false, and does nothing, if the execution has ended meanwhile or its output no longer has the size from.
func (c *Core) GrowOutput(id string, seq uint64, from, to [2]int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.live[id]
	if l == nil || l.sealed || l.Extent.Size != from {
		return false
	}
	l.Extent.Last, l.Extent.Size = seq, to
	l.signal()
	return true
}

func (l *live) signal() {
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
			c.workers.Assign(l.Execution, l.inputs)
		case *events.Cancelling:
			c.workers.Halt(l.Execution)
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
