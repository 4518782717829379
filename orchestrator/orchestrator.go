// Package orchestrator admits commands, schedules executions and holds the workers' leases. It is
// the only writer of the log, and the only user of JetStream.
//
// It is the I/O around two pure packages: policy says what may run, and schedule what happens
// next. It never reads a project's files and never starts a process: workers do both.
package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// Config describes an orchestrator.
type Config struct {
	Store *store.Store
	// Connect returns a connection that can hear and answer every principal.
	Connect func() (*nats.Conn, error)
	Hello   wire.Hello
	// Owner is the actor that the local principal stands for.
	Owner             string
	OutputBudget      uint64
	ApprovalTimeout   time.Duration
	SnapshotRetention time.Duration
	// The limits on each actor.
	MaxWaiting, RequestsPerSecond int
	SnapshotQuota                 int64
	// Clustered is set on a node of a cluster. Leading then reports whether its lease still holds.
	Clustered bool
	Leading   func() bool
	Cluster   Cluster
	Observer  Observer
	// Shortcuts is shared with the embedded worker, if that has this orchestrator for life.
	Shortcuts *rpc.Shortcuts
	// ConsoleURL, if set, is where a person can review and approve.
	ConsoleURL string
	// Stop is called when a client asks the daemon to exit. It reports whether that begins now.
	Stop func(wire.Stop) bool
}

// A Cluster is the nodes that share the store.
type Cluster interface {
	Problems() []wire.Problem
	CheckCopies(context.Context, wire.Bounds) ([]wire.Copy, error)
}

// An Orchestrator serves one term, from reading the log's end. Once a write has failed it makes no
// other, and only a successor can.
type Orchestrator struct {
	Config
	conn        *nats.Conn // commands, queries and leases
	bulk        *nats.Conn // output, so that a flood delays no heartbeat
	appender    *journal.Appender
	startedAt   time.Time
	projects    *lru.Cache[string, *project]
	admitting   singleflight.Group
	checkpoints checkpointer
	duties      *duties
	refusals    refusalLimiter
	spending    spending
	searches    searches
	requests    sync.WaitGroup
	ready       chan struct{}

	mu sync.Mutex
	// state is ahead of the log by the events in flight, so nothing outside may learn of it
	// before their commit is done.
	state *schedule.State
	// live has an entry for each execution from its admission until its final status is durable.
	live        map[string]*live
	allowances  map[string]*allowance // by principal
	entrusted   map[entrustment]bool
	closing     bool
	lastRequest time.Time
	rebuilding  *rebuild
}

// New returns an orchestrator that continues from the end of the store's log.
func New(ctx context.Context, config Config) (o *Orchestrator, err error) {
	o = &Orchestrator{Config: config, startedAt: time.Now(), lastRequest: time.Now(), live: map[string]*live{}, ready: make(chan struct{})}
	o.allowances, o.entrusted = map[string]*allowance{}, map[entrustment]bool{}
	o.duties = newDuties(func() bool { return o.Store.Room(store.Command) != nil })
	o.checkpoints.store = o.Store
	o.checkpoints.current.Store(time.Now().UnixNano())
	o.refusals.actors = map[string]*refusalCount{}
	if o.projects, err = lru.New[string, *project](maxProjects); err != nil {
		return nil, err
	}
	at := o.Store.History.Position()
	o.appender = o.Store.Journal.NewAppender(at, journal.Owner{Committed: o.committed, Seal: o.Store.Seal})
	standing := o.Store.Standing
	if o.Store.Fault != nil {
		standing = nil // Nothing is decided from a log that cannot be relied on.
	}
	if o.state, err = schedule.New(at.Seq, standing, time.Now()); err != nil {
		return nil, err
	}
	o.state.MaxWaiting, o.state.Node = o.MaxWaiting, o.Hello.Node
	if err := o.revive(ctx, standing); err != nil {
		return nil, err
	}
	if o.spending.actors, err = o.Store.Private.Spending(ctx); err != nil {
		return nil, err
	}
	if o.conn, err = o.Connect(); err != nil {
		return nil, err
	}
	o.bulk, err = o.Connect()
	return o, err
}

// Ready is closed once the orchestrator answers requests.
func (o *Orchestrator) Ready() <-chan struct{} { return o.ready }

// Run serves until ctx ends. In a cluster it also returns when the log cannot be written, for another
// node to try.
func (o *Orchestrator) Run(ctx context.Context) error {
	defer o.conn.Close()
	defer o.bulk.Close()
	// The log outlives the requests, so that each one in flight gets its answer.
	logCtx, closeLog := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := o.appender.Run(logCtx)
		if err != nil && !o.Clustered && ctx.Err() == nil {
			o.Store.Fail(err)
			return nil
		}
		return err
	})
	rpc.Shorten(o.Shortcuts, wire.API(wire.Local), wire.OpOutput, func(_ context.Context, frame wire.Bytes) (wire.None, error) {
		return panics.Call("storing output", func() (wire.None, error) { return o.output(ctx, caller{principal: wire.Local}, frame) })
	})
	rpc.Shorten(o.Shortcuts, wire.API(wire.Local), wire.OpFinish, func(_ context.Context, report wire.Report) (wire.None, error) {
		return panics.Call("recording an outcome", func() (wire.None, error) { return o.finish(ctx, caller{principal: wire.Local}, report) })
	})
	group.Go(func() error { return o.Store.History.Run(ctx) })
	group.Go(func() error {
		defer closeLog()
		return o.serve(ctx)
	})
	checkpoints := &o.checkpoints
	if o.Store.Fault == nil {
		group.Go(func() error { return o.duties.every(ctx, schedule.TickInterval, "ending leases", o.reap) })
		group.Go(func() error {
			return o.duties.every(ctx, time.Second, "removing old output", (&retention{Orchestrator: o}).runOnce)
		})
		group.Go(func() error {
			return o.duties.every(ctx, min(o.SnapshotRetention, time.Hour), "collecting snapshots", o.collectBlobs)
		})
		group.Go(func() error {
			return o.duties.every(ctx, checkpointInterval, "signing a checkpoint", checkpoints.runOnce)
		})
		group.Go(func() error {
			return o.duties.every(ctx, time.Second, "storing what each actor has added", func(ctx context.Context) error {
				return o.saveSpending(ctx, unsavedBytes)
			})
		})
		group.Go(func() error {
			return o.duties.every(ctx, 5*time.Second, "reading a damaged log again", o.Store.RetryMissing)
		})
		defer func() {
			logFailure("signing a checkpoint", checkpoints.runOnce(ctx))
			logFailure("storing what each actor has added", o.saveSpending(context.WithoutCancel(ctx), 0))
		}()
	}
	return group.Wait()
}

// decide makes one decision, starts whatever that allows, and returns once all of it is durable.
func (o *Orchestrator) decide(kind store.Write, decision func(s *schedule.State, now time.Time) error) error {
	if o.Store.Fault != nil {
		return o.Store.Fault
	}
	if err := o.Store.Room(kind); err != nil {
		return err
	}
	commit, refusal := o.propose(kind == store.Command || o.Store.Room(store.Command) == nil, decision)
	if commit == nil {
		return refusal
	}
	began := time.Now()
	err := commit.Wait()
	o.Observer.Appended(time.Since(began))
	switch {
	case err == nil:
		return refusal
	case errors.Is(err, journal.ErrStopped):
		return cmp.Or(o.Store.Room(store.Outcome), error(schedule.ErrStopping))
	case o.Clustered: // The caller asks again, and the next leader knows whether it was recorded.
		return wire.Errorf(wire.Unavailable, "%v", err)
	case !wire.Is(err, wire.StoreFull):
		err = store.WriteFailure(o.Store.Dir, err)
	}
	return fmt.Errorf("%w. This may have been recorded all the same: look in `runclerk history` before you repeat it", err)
}

// propose returns no commit if the decision made no event and met no conflict. A conflict may be
// with an event that is still in flight, so it too waits for the log.
func (o *Orchestrator) propose(dispatch bool, decision func(*schedule.State, time.Time) error) (*journal.Commit, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	err := decision(o.state, now)
	if dispatch {
		o.state.Dispatch(now, o.Store.Output.Last())
		o.sendPings()
	}
	ready := o.state.Take()
	if len(ready) == 0 && err == nil {
		return nil, nil
	}
	o.prepare(ready)
	return o.appender.Append(ready), err
}

// Pause keeps queued executions from starting, for good.
func (o *Orchestrator) Pause() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.state.Pause()
}

// PauseIfIdle pauses, and reports true, if nothing is running and nobody has asked anything for so long.
func (o *Orchestrator) PauseIfIdle(quiet time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.lastRequest) < quiet || o.state.Count()[events.Running] > 0 {
		return false
	}
	o.state.Pause()
	return true
}
