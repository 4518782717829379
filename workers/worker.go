// Package workers claims executions from the orchestrator, runs them and reports on them. An
// embedded worker and a remote one are this same code, speaking the same protocol.
//
// A worker decides nothing about what may run, and never starts one execution twice.
package workers

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// Config describes a worker.
type Config struct {
	Name      string
	Build     wire.Build
	Principal string
	Slots     int
	Pool      string
	Machine   machine.Config
	Observer  Observer
	// Fenced makes the worker kill what it runs when it cannot renew its lease. One that shares its
	// process with the only orchestrator needs no fence: the two can only stall together.
	Fenced bool
	// Control carries claims and reports. Bulk carries output and files, so that a flood of those
	// delays no heartbeat.
	Control, Bulk *nats.Conn
	Shortcuts     *rpc.Shortcuts // to an orchestrator in this process
}

// An Observer is told what a worker does. Its methods must be quick.
type Observer interface {
	Claimed(accepted bool)
	Started()
	Finished(events.Status)
}

// A Worker is one instance: from its first claim until it stops.
type Worker struct {
	Config
	machine       *machine.Machine
	instance      string
	control, bulk rpc.Peer
	ready         chan struct{}
	reclaim       chan struct{}
	drained       chan struct{}
	noteDrained   func()
	compatible    bool // the last claim was accepted under this protocol; only keepClaiming uses it

	mu       sync.Mutex
	running  map[string]*job              // until the report is acknowledged
	seen     *lru.Cache[string, struct{}] // assignments can arrive again, even just after the report
	awaited  map[string]chan events.Finished
	renewed  time.Time // when the last accepted claim was sent
	draining bool
	stopping bool
}

type job struct {
	halt       context.CancelCauseFunc
	denials    []events.Denial // so far
	attachment *attachment     // nil unless a process waits for it
}

// New returns a worker that has yet to claim anything.
func New(config Config) (w *Worker, err error) {
	w = &Worker{
		Config: config, instance: events.NewID(),
		control: rpc.Peer{Conn: config.Control, Prefix: wire.API(config.Principal), Shortcuts: config.Shortcuts},
		bulk:    rpc.Peer{Conn: config.Bulk, Prefix: wire.API(config.Principal), Shortcuts: config.Shortcuts},
		ready:   make(chan struct{}), reclaim: make(chan struct{}, 1), drained: make(chan struct{}),
		running: map[string]*job{}, awaited: map[string]chan events.Finished{},
	}
	w.noteDrained = sync.OnceFunc(func() { close(w.drained) })
	if w.seen, err = lru.New[string, struct{}](16 << 10); err != nil {
		return nil, err
	}
	if config.Fenced {
		if config.Machine.Lease, err = sandbox.NewDeadline(); err != nil {
			return nil, err
		}
	}
	config.Machine.Server = server{w}
	w.machine, err = machine.New(config.Machine)
	return w, err
}

// Ready is closed once the orchestrator has accepted the worker's first claim.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Sessions lists the live sessions.
func (w *Worker) Sessions() []wire.LiveSession { return w.machine.Sessions() }

// HasSessions reports whether any session is live.
func (w *Worker) HasSessions() bool { return w.machine.HasSessions() }

// Run works until ctx ends, or the worker's token does. It then stops what is running, reports
// that if it can, and returns.
func (w *Worker) Run(ctx context.Context) error {
	// Claims and reports go on after ctx, for as long as there is something to report.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer w.machine.Close()
	var jobs sync.WaitGroup
	prefix := wire.WorkerPrefix(wire.Instance(w.Principal, w.instance))
	rpc.Shorten(w.Shortcuts, prefix, wire.OpInspect, guarded(w.machine.Inspect))
	rpc.Shorten(w.Shortcuts, prefix, wire.OpFindSecrets, guarded(w.machine.FindSecrets))
	sub, err := w.Control.Subscribe(prefix+".*", func(msg *nats.Msg) { w.serve(ctx, life, &jobs, msg) })
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed already.
	bulkPrefix := wire.BulkPrefix(wire.Instance(w.Principal, w.instance))
	rpc.Shorten(w.Shortcuts, bulkPrefix, wire.OpFeed, guarded(w.feed))
	bulkSub, err := w.Bulk.Subscribe(bulkPrefix+".*", func(msg *nats.Msg) { w.serveCaller(life, msg) })
	if err != nil {
		return err
	}
	defer bulkSub.Unsubscribe() //nolint:errcheck // As above.
	refused := make(chan error, 1)
	go func() { refused <- w.keepClaiming(life) }()
	select {
	case <-ctx.Done():
	case err = <-refused:
		end()
	}
	w.mu.Lock()
	w.stopping = true
	for _, job := range w.running {
		job.halt(machine.ErrStopping)
	}
	w.mu.Unlock()
	select {
	case <-w.Drain():
	case <-life.Done():
	case <-time.After(wire.LeaseTime):
	}
	w.mu.Lock()
	end()
	w.mu.Unlock()
	jobs.Wait()
	return err
}

// serve takes assignments and halts in the order they were sent, and answers questions aside.
func (w *Worker) serve(ctx, life context.Context, jobs *sync.WaitGroup, msg *nats.Msg) {
	switch _, op := wire.Split(msg.Subject); op {
	case string(wire.OpAssign):
		rpc.Answer(msg, wire.OpAssign, func(a wire.Assignment) (wire.None, error) {
			w.start(life, jobs, a)
			return wire.None{}, nil
		})
	case string(wire.OpHalt):
		rpc.Answer(msg, wire.OpHalt, func(lease wire.Lease) (wire.None, error) {
			w.halt(lease.Halt)
			return wire.None{}, nil
		})
	case string(wire.OpPing):
		rpc.Answer(msg, wire.OpPing, func(none wire.None) (wire.None, error) { return none, nil })
	case string(wire.OpInspect):
		go answer(ctx, wire.OpInspect, msg, w.machine.Inspect)
	case string(wire.OpAskMise):
		go answer(ctx, wire.OpAskMise, msg, w.machine.AskMise)
	case string(wire.OpResolve):
		go answer(ctx, wire.OpResolve, msg, w.machine.Resolve)
	case string(wire.OpCheckArguments):
		go answer(ctx, wire.OpCheckArguments, msg, w.machine.CheckArguments)
	case string(wire.OpFindSecrets):
		go answer(ctx, wire.OpFindSecrets, msg, w.machine.FindSecrets)
	case string(wire.OpDropCheckouts):
		go answer(ctx, wire.OpDropCheckouts, msg, w.machine.DropCheckouts)
	case string(wire.OpLiveSessions):
		go answer(ctx, wire.OpLiveSessions, msg, w.liveSessions)
	case string(wire.OpEndLiveSession):
		go answer(ctx, wire.OpEndLiveSession, msg, w.endLiveSession)
	case string(wire.OpPrepare):
		go answer(ctx, wire.OpPrepare, msg, w.machine.Prepare)
	case string(wire.OpReadUnstored):
		go answer(ctx, wire.OpReadUnstored, msg, w.machine.ReadUnstored)
	case string(wire.OpNarrowSessions):
		go answer(ctx, wire.OpNarrowSessions, msg, w.machine.NarrowSessions)
	}
}

func answer[Req, Resp any](ctx context.Context, op wire.Op[Req, Resp], msg *nats.Msg, handle func(context.Context, Req) (Resp, error)) {
	rpc.Answer(msg, op, func(req Req) (Resp, error) {
		resp, err := guarded(handle)(ctx, req)
		if err != nil && ctx.Err() != nil {
			err = wire.Errorf(wire.Unavailable, "the worker is stopping: try again")
		}
		return resp, err
	})
}

// guarded makes a panic fail one question.
func guarded[Req, Resp any](handle func(context.Context, Req) (Resp, error)) func(context.Context, Req) (Resp, error) {
	return func(ctx context.Context, req Req) (Resp, error) {
		return panics.Call("reading a project", func() (Resp, error) { return handle(ctx, req) })
	}
}

// start passes over an assignment that has waited out the lease, as for a paused worker. If it
// still stands, it is sent again after the next claim.
func (w *Worker) start(life context.Context, jobs *sync.WaitGroup, a wire.Assignment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, seen := w.seen.Get(a.ID); seen || life.Err() != nil || !w.leased() || w.running[a.ID] != nil {
		return
	}
	w.seen.Add(a.ID, struct{}{})
	ctx, halt := context.WithCancelCause(life)
	job := &job{halt: halt}
	if a.Requested != nil && a.Requested.Attached != nil { // No panic is caught here.
		job.attachment = newAttachment()
	}
	w.running[a.ID] = job
	if w.stopping {
		halt(machine.ErrStopping)
	}
	jobs.Go(func() {
		defer halt(nil)
		w.Observer.Started()
		end, err := panics.Call("running the task", func() (events.Finished, error) { return w.execute(ctx, life, a, job) })
		if err != nil {
			halt(err)
			end = events.Finished{Status: events.Errored, Reason: err.Error()}
		}
		w.Observer.Finished(end.Status)
		w.report(life, a.ID, end)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, a.ID)
		if w.draining {
			w.claimNow()
		}
		if done := w.awaited[a.ID]; done != nil {
			done <- end
		}
	})
}

// execute returns an error for an assignment that it cannot begin.
func (w *Worker) execute(ctx, life context.Context, a wire.Assignment, job *job) (events.Finished, error) {
	if kind := a.Requested.Kind; !machine.CanRun(kind) {
		return events.Finished{}, fmt.Errorf("its worker, runclerk %s, does not know executions of the kind %.40q, so nothing was run: upgrade the worker", w.Build.Version, kind)
	}
	slog.Debug("starting", "execution", a.ID, "task", a.Requested.Task, "project", a.Requested.Project)
	out := newRecorder(a.ID, a.Requested.Grants.Limits.OutputBytes, func(frame []byte) error {
		_, err := panics.Call("sending output", func() (wire.None, error) { return persist(life, wire.OpOutput, w.bulk, frame) })
		if err != nil {
			job.halt(err)
		}
		return err
	})
	var caller *machine.Caller
	if job.attachment != nil {
		defer close(job.attachment.over)
		caller = &job.attachment.Caller
		out.keepNoTails(func() { job.halt(machine.ErrOutputLimit) })
	}
	end := w.machine.Execute(ctx, a, out, caller, func(denials []events.Denial) {
		w.mu.Lock()
		defer w.mu.Unlock()
		job.denials = denials
	})
	slog.Info("ran", "execution", a.ID, "status", end.Status, "task", a.Requested.Task, "project", a.Requested.Project)
	return end, nil
}

// report tells the orchestrator how an execution ended. If the report is refused it sends a bare one:
// with none at all, the execution would stay running for as long as this worker does.
func (w *Worker) report(life context.Context, id string, end events.Finished) {
	report := wire.Report{ID: id, Instance: w.instance, Finished: end}
	_, err := persist(life, wire.OpFinish, w.control, report)
	if wire.Is(err, wire.LimitExceeded) || wire.Is(err, wire.Internal) {
		report.Finished = events.Finished{
			Status: end.Status, ExitCode: end.ExitCode, Stdout: end.Stdout, Stderr: end.Stderr,
			ChangesLost: end.ChangesLost || end.Result != "",
			Reason:      "only its status is recorded, and no changed file is brought back: " + err.Error(),
		}
		_, err = persist(life, wire.OpFinish, w.control, report)
	}
	if err != nil {
		slog.Warn("the outcome was not recorded", "execution", id, "status", end.Status, "error", err)
	}
}
