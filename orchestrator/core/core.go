// Package core holds the one decision lock and the one appender. Every part of the orchestrator
// decides through it: a decision is made under the lock, written to the log, and only then acted on.
//
// It knows nothing of callers, projects or NATS subjects, and imports none of the parts.
package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// An Observer is told what a core does. Its methods must be quick, and must not call the core.
type Observer interface {
	// Changed is called for each durable event about an execution, with how that now stands.
	Changed(events.Event, events.Execution)
	Appended(took time.Duration)
}

// Workers carries out what has been decided about workers. It is called with the decision lock held,
// and must not block.
type Workers interface {
	// Ping asks whether a worker is there, since queued work waits to know.
	Ping(instance string)
	// Assign hands an execution to its worker, once its start is durable.
	// inputs is nil once a restart has left them only in the private store.
	Assign(x events.Execution, inputs *wire.Inputs)
	// Halt tells a worker to stop an execution, once the cancellation is durable.
	Halt(x events.Execution)
}

// Config describes a core.
type Config struct {
	Store      *store.Store
	Observer   Observer
	MaxWaiting int
	// Clustered is set on a node of a cluster, and Node is then its name.
	Clustered bool
	Node      string
}

// A Core decides for one term. Once a write has failed it makes no other, and only a successor can.
type Core struct {
	config   Config
	appender *journal.Appender
	workers  Workers
	standing []events.Event // those that bore on decisions when the term began
	began    atomic.Pointer[time.Time]

	mu sync.Mutex // the decision lock
	// state is ahead of the log by the events in flight, so nothing outside may learn of it
	// before their commit is done.
	state *schedule.State
	// live has an entry for each execution from its admission until its final status is durable.
	live map[string]*live
}

// New returns a core that continues from the end of the store's log.
func New(ctx context.Context, config Config) (c *Core, err error) {
	c = &Core{config: config, live: map[string]*live{}}
	c.began.Store(new(time.Now()))
	if config.Store.Fault == nil { // Nothing is decided from a log that cannot be relied on.
		c.standing = config.Store.Standing
	}
	at := config.Store.History.Position()
	c.appender = config.Store.Journal.NewAppender(at, journal.Owner{Committed: c.committed, Beside: config.Store.Texts.Write, Seal: config.Store.Seal})
	if c.state, err = schedule.New(at.Seq, c.standing, time.Now()); err != nil {
		return nil, err
	}
	c.state.MaxWaiting, c.state.Node = config.MaxWaiting, config.Node
	return c, cmp.Or(c.recordLostTexts(ctx), c.restoreLive(ctx))
}

// Attach brings a part's state up to the end of the log, and keeps it in step with each decision.
// The decision lock guards that state from then on. Call it before the first decision.
func (c *Core) Attach(fold schedule.Fold) { c.state.Attach(fold, c.standing) }

// SetTrust says who knows whether a request's trust still stands. Call it before the first decision.
func (c *Core) SetTrust(trust schedule.Trust) { c.state.Trust = trust }

// SetWorkers says who carries out decisions. Call it before the first decision.
func (c *Core) SetWorkers(workers Workers) { c.workers = workers }

// Run writes decisions to the log until ctx ends or a write fails.
func (c *Core) Run(ctx context.Context) error { return c.appender.Run(ctx) }

// Begin opens the term, just before the first request is taken. In a cluster it stores the fence:
// after that the state misses nothing, and an earlier leader's writes fail.
func (c *Core) Begin(ctx context.Context) error {
	if c.config.Store.Fault == nil {
		// This also writes what [New] has recorded.
		err := c.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
			if !c.config.Clustered {
				return nil
			}
			return s.Record(now, events.System, "", &events.Led{Node: c.config.Node})
		})
		if err != nil && c.config.Clustered {
			return err
		}
		LogFailure("removing the text of a command that was never recorded", c.config.Store.DropStrayTexts(ctx))
	}
	c.began.Store(new(time.Now()))
	return nil
}

// recordLostTexts explains the texts that a crash has left out. Those events are the term's first, so
// another crash cannot hide the batch that they are about.
func (c *Core) recordLostTexts(ctx context.Context) error {
	if c.config.Store.Fault != nil {
		return nil //nolint:nilerr // A damaged store still opens, to say what is wrong with it.
	}
	unsaved, err := c.config.Store.UnsavedTexts(ctx)
	for _, e := range unsaved {
		err = cmp.Or(err, c.state.Record(time.Now(), events.System, e.Subject, &events.TextLost{Event: e.Seq}))
	}
	return err
}

// Began returns when the term began.
func (c *Core) Began() time.Time { return *c.began.Load() }

// reconnectTime is how long workers may take to claim again after a term has begun.
const reconnectTime = 3 * wire.ClaimInterval

// AwaitsWorkers reports whether the term is so new that a missing worker may still be on its way.
func (c *Core) AwaitsWorkers() bool { return time.Since(c.Began()) < reconnectTime }

// Receive tells the schedule that a request has come, and then calls enter with the decision lock held.
// After the process was suspended, a request may come before the next tick does.
func (c *Core) Receive(enter func(now time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.state.Tick(now)
	enter(now)
}

// Pause keeps queued executions from starting, for good.
func (c *Core) Pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Pause()
}

// PauseIfIdle pauses, and reports true, if nothing is running and quiet agrees. It calls quiet with
// the decision lock held.
func (c *Core) PauseIfIdle(quiet func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !quiet() || c.state.Count()[events.Running] > 0 {
		return false
	}
	c.state.Pause()
	return true
}

// A Decision reads the state and records events in it. It runs with the decision lock held, and does no I/O.
// An error is a refusal, and takes back no event that was recorded before it.
type Decision func(s *schedule.State, now time.Time) error

// Decide makes one decision, starts whatever that allows, and returns once all of it is durable.
// The kind says how much room the disk must have.
func (c *Core) Decide(kind store.Write, decision Decision) error {
	st := c.config.Store
	if st.Fault != nil {
		return st.Fault
	}
	if err := st.Room(kind); err != nil {
		return err
	}
	commit, refusal := c.propose(kind == store.Command || st.Room(store.Command) == nil, decision)
	if commit == nil {
		return refusal
	}
	began := time.Now()
	err := commit.Wait()
	c.config.Observer.Appended(time.Since(began))
	switch {
	case err == nil:
		return refusal
	case errors.Is(err, journal.ErrStopped):
		return cmp.Or(st.Room(store.Outcome), error(schedule.ErrStopping))
	case c.config.Clustered: // The caller asks again, and the next leader knows whether it was recorded.
		return wire.Errorf(wire.Unavailable, "%v", err)
	case !wire.Is(err, wire.StoreFull):
		err = store.WriteFailure(st.Dir, err)
	}
	return fmt.Errorf("%w. This may have been recorded all the same: look in `runclerk history` before you repeat it", err)
}

// Record decides one event that depends on no state.
func (c *Core) Record(kind store.Write, actor, subject string, data events.Data) error {
	return c.Decide(kind, func(s *schedule.State, now time.Time) error { return s.Record(now, actor, subject, data) })
}

// Note tells the schedule something about a worker, and starts whatever that allows. It needs no room
// on the disk, and does not wait. It returns the commit of the events that followed, or nil if none did.
func (c *Core) Note(tell func(s *schedule.State, now time.Time)) *journal.Commit {
	commit, _ := c.propose(c.config.Store.Room(store.Command) == nil, func(s *schedule.State, now time.Time) error {
		tell(s, now)
		return nil
	})
	return commit
}

// propose returns no commit if the decision made no event and met no conflict. A conflict may be
// with an event that is still in flight, so it too waits for the log.
func (c *Core) propose(dispatch bool, decision Decision) (*journal.Commit, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	err := decision(c.state, now)
	if dispatch {
		c.state.Dispatch(now, c.config.Store.Output.Last())
		for _, instance := range c.state.TakePings() {
			c.workers.Ping(instance)
		}
	}
	ready := c.state.Take()
	if len(ready) == 0 && err == nil {
		return nil, nil
	}
	c.prepare(ready)
	return c.appender.Append(ready), err
}

// LogFailure logs an error that has no caller to go to. It does nothing with nil.
func LogFailure(doing string, err error) {
	if err != nil {
		slog.Error(doing, "error", err)
	}
}
