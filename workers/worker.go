// Package workers claims executions from the orchestrator, runs them and reports on them. An
// embedded worker and a remote one are this same code, speaking the same protocol.
//
// A worker decides nothing about what may run, and never starts one execution twice.
package workers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/machine"
)

// Config describes a worker.
type Config struct {
	Name      string
	Principal string
	Slots     int
	Pool      string
	Machine   *machine.Machine
	// Control carries claims and reports. Bulk carries output, so that a flood delays no heartbeat.
	Control, Bulk *nats.Conn
}

// A Worker is one session: from its first claim until it stops.
type Worker struct {
	Config
	session       string
	control, bulk wire.Peer
	ready         chan struct{}
	jobs          sync.WaitGroup

	mu       sync.Mutex
	running  map[string]context.CancelCauseFunc // until the report is acknowledged
	seen     *lru.Cache[string, struct{}]       // assignments can arrive again, even just after the report
	stopping bool
}

// New returns a worker that has yet to claim anything.
func New(config Config) (*Worker, error) {
	seen, err := lru.New[string, struct{}](16 << 10)
	return &Worker{
		Config: config, session: events.NewID(), ready: make(chan struct{}),
		control: wire.Peer{Conn: config.Control, Prefix: wire.API(config.Principal)},
		bulk:    wire.Peer{Conn: config.Bulk, Prefix: wire.API(config.Principal)},
		running: map[string]context.CancelCauseFunc{}, seen: seen,
	}, err
}

// Ready is closed once the orchestrator has accepted the worker's first claim.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Run works until ctx ends. It then stops what is running, reports that, and returns.
func (w *Worker) Run(ctx context.Context) error {
	// Claims and reports go on after ctx, for as long as there is something to report.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	sub, err := w.Control.Subscribe(wire.WorkerPrefix(wire.Session(w.Principal, w.session))+".*", func(msg *nats.Msg) { w.serve(ctx, life, msg) })
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed already.
	var claims sync.WaitGroup
	claims.Go(func() { w.keepClaiming(life) })
	<-ctx.Done()
	w.mu.Lock()
	w.stopping = true
	for _, halt := range w.running {
		halt(machine.ErrStopping)
	}
	w.mu.Unlock()
	giveUp := time.AfterFunc(wire.LeaseTime, end)
	defer giveUp.Stop()
	w.jobs.Wait()
	end()
	claims.Wait()
	return nil
}

// serve takes assignments and halts in the order they were sent, and answers questions aside.
func (w *Worker) serve(ctx, life context.Context, msg *nats.Msg) {
	switch _, op := wire.Split(msg.Subject); op {
	case string(wire.OpAssign):
		wire.OpAssign.Answer(msg, func(a wire.Assignment) (wire.None, error) { return wire.None{}, w.start(life, a) })
	case string(wire.OpHalt):
		wire.OpHalt.Answer(msg, func(lease wire.Lease) (wire.None, error) {
			w.halt(lease.Halt)
			return wire.None{}, nil
		})
	case string(wire.OpInspect):
		go answer(ctx, wire.OpInspect, msg, w.Machine.Inspect)
	case string(wire.OpAskMise):
		go answer(ctx, wire.OpAskMise, msg, w.Machine.AskMise)
	case string(wire.OpResolve):
		go answer(ctx, wire.OpResolve, msg, w.Machine.Resolve)
	case string(wire.OpPrepare):
		go answer(ctx, wire.OpPrepare, msg, w.Machine.Prepare)
	}
}

func answer[Req, Resp any](ctx context.Context, op wire.Op[Req, Resp], msg *nats.Msg, handle func(context.Context, Req) (Resp, error)) {
	op.Answer(msg, func(req Req) (Resp, error) {
		resp, err := handle(ctx, req)
		if err != nil && ctx.Err() != nil {
			err = wire.Errorf(wire.Unavailable, "the worker is stopping: try again")
		}
		return resp, err
	})
}

func (w *Worker) keepClaiming(ctx context.Context) {
	announce := sync.OnceFunc(func() { close(w.ready) })
	ticker := time.NewTicker(wire.ClaimInterval)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		err := w.claim(ctx)
		if err == nil {
			announce()
		} else if !failing && ctx.Err() == nil {
			slog.Warn("the orchestrator does not answer", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (w *Worker) claim(ctx context.Context) error {
	w.mu.Lock()
	claim := wire.Claim{
		Worker: w.Name, Session: w.session, Slots: w.Slots, Pool: w.Pool,
		Sandbox: w.Machine.Level, Running: slices.Collect(maps.Keys(w.running)),
	}
	if w.stopping {
		claim.Slots = 0
	}
	w.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*wire.ClaimInterval)
	defer cancel()
	lease, err := wire.OpClaim.Call(ctx, w.control, claim)
	w.halt(lease.Halt)
	return err
}

func (w *Worker) halt(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if halt := w.running[id]; halt != nil {
			halt(context.Canceled)
		}
	}
}

func (w *Worker) start(life context.Context, a wire.Assignment) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known, _ := w.seen.ContainsOrAdd(a.ID, struct{}{}); known || w.running[a.ID] != nil {
		return nil
	}
	if w.stopping {
		return errors.New("the worker is stopping")
	}
	ctx, halt := context.WithCancelCause(life)
	w.running[a.ID] = halt
	w.jobs.Go(func() {
		defer halt(nil)
		w.execute(ctx, life, a, halt)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, a.ID)
	})
	return nil
}

func (w *Worker) execute(ctx, life context.Context, a wire.Assignment, halt context.CancelCauseFunc) {
	out := newRecorder(a.ID, a.Requested.Grants.Limits.OutputBytes, func(frame []byte) error {
		_, err := persist(life, wire.OpOutput, w.bulk, frame)
		if err != nil {
			halt(err)
		}
		return err
	})
	end := w.Machine.Execute(ctx, a, out)
	if _, err := persist(life, wire.OpFinish, w.control, wire.Report{ID: a.ID, Session: w.session, Finished: end}); err != nil {
		slog.Warn("the outcome was not recorded", "execution", a.ID, "status", end.Status, "error", err)
	}
}

// fullDiskPatience is how long output waits for a full disk, holding its task still, before the
// task is given up. A report waits for as long as it takes.
const fullDiskPatience = time.Minute

// persist repeats a call until it gets an answer that a repetition would not change.
func persist[Req any](ctx context.Context, op wire.Op[Req, wire.None], to wire.Peer, req Req) (wire.None, error) {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, wire.LeaseTime/3)
		none, err := op.Call(attempt, to, req)
		cancel()
		failure, answered := errors.AsType[*wire.Error](err)
		switch {
		case err == nil || ctx.Err() != nil || to.Conn.IsClosed():
			return none, err
		case answered && failure.Code == wire.StoreFull && (string(op) == string(wire.OpFinish) || time.Since(began) < fullDiskPatience):
		case answered && failure.Code != wire.Unavailable:
			return none, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}
