// Package orchestrator is the shell round the only writer of the log. It wires the parts together
// (parts.go), gives each operation its audience and its part (api.go), and runs the periodic duties.
//
// It decides nothing itself. The packages below it do, each through package core, which holds the one
// decision lock and the one appender. None of them reads a project's files or starts a process: workers do both.
package orchestrator

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/admission"
	"github.com/runclerk/runclerk/orchestrator/approvals"
	"github.com/runclerk/runclerk/orchestrator/auditing"
	"github.com/runclerk/runclerk/orchestrator/callers"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/erasure"
	"github.com/runclerk/runclerk/orchestrator/leases"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/queries"
	"github.com/runclerk/runclerk/orchestrator/sessions"
	"github.com/runclerk/runclerk/orchestrator/snapshots"
	"github.com/runclerk/runclerk/orchestrator/spending"
	"github.com/runclerk/runclerk/orchestrator/store"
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
	auditing.Cluster
	erasure.Disks
	Problems() []wire.Problem
}

// An Orchestrator serves one term, from reading the log's end. Once a write has failed it makes no
// other, and only a successor can.
type Orchestrator struct {
	Config
	conn     *nats.Conn // commands, queries and leases
	bulk     *nats.Conn // output, so that a flood delays no heartbeat
	duties   *duties
	requests sync.WaitGroup
	ready    chan struct{}

	core *core.Core
	// The parts, which parts.go wires together.
	access    *access.Service
	admission *admission.Service
	approvals *approvals.Service
	auditing  *auditing.Service
	callers   *callers.Service
	erasure   *erasure.Service
	leases    *leases.Service
	projects  *projects.Service
	queries   *queries.Service
	sessions  *sessions.Service
	snapshots *snapshots.Service
	spending  *spending.Service

	// The decision lock guards these.
	closing     bool
	lastRequest time.Time
}

// New returns an orchestrator that continues from the end of the store's log.
func New(ctx context.Context, config Config) (o *Orchestrator, err error) {
	o = &Orchestrator{Config: config, lastRequest: time.Now(), ready: make(chan struct{})}
	o.duties = newDuties(func() bool { return o.Store.Room(store.Command) != nil })
	if o.conn, err = o.Connect(); err != nil {
		return nil, err
	}
	if o.bulk, err = o.Connect(); err != nil {
		return nil, err
	}
	if err := o.makeParts(ctx); err != nil {
		o.conn.Close()
		o.bulk.Close()
		return nil, err
	}
	return o, nil
}

// Ready is closed once the orchestrator answers requests.
func (o *Orchestrator) Ready() <-chan struct{} { return o.ready }

// Run serves until ctx ends. In a cluster it also returns when the log cannot be written, for another
// node to try.
func (o *Orchestrator) Run(ctx context.Context) error {
	defer o.conn.Close()
	defer o.bulk.Close()
	defer o.callers.Close()
	// The log outlives the requests, so that each one in flight gets its answer.
	logCtx, closeLog := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := o.core.Run(logCtx)
		if err != nil && !o.Clustered && ctx.Err() == nil {
			o.Store.Fail(err)
			return nil
		}
		return err
	})
	rpc.Shorten(o.Shortcuts, wire.API(wire.Local), wire.OpOutput, func(_ context.Context, frame wire.Bytes) (wire.None, error) {
		return panics.Call("storing output", func() (wire.None, error) { return o.leases.Output(ctx, access.Caller{Principal: wire.Local}, frame) })
	})
	rpc.Shorten(o.Shortcuts, wire.API(wire.Local), wire.OpFinish, func(_ context.Context, report wire.Report) (wire.None, error) {
		return panics.Call("recording an outcome", func() (wire.None, error) { return o.leases.Finish(ctx, access.Caller{Principal: wire.Local}, report) })
	})
	group.Go(func() error { return o.Store.History.Run(ctx) })
	group.Go(func() error {
		defer closeLog()
		return o.serve(ctx)
	})
	if o.Store.Fault == nil {
		for _, d := range o.allDuties() {
			group.Go(func() error { return o.duties.every(ctx, d.interval, d.name, d.runOnce) })
		}
		defer func() {
			core.LogFailure("signing a checkpoint", o.auditing.Checkpoint(ctx))
			core.LogFailure("storing what each actor has added", o.spending.Save(context.WithoutCancel(ctx), 0))
		}()
	}
	return group.Wait()
}

// Pause keeps queued executions from starting, for good.
func (o *Orchestrator) Pause() { o.core.Pause() }

// PauseIfIdle pauses, and reports true, if nothing is running and nobody has asked anything for so long.
func (o *Orchestrator) PauseIfIdle(quiet time.Duration) bool {
	return o.core.PauseIfIdle(func() bool { return time.Since(o.lastRequest) >= quiet })
}
