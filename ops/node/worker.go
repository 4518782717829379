package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/metrics"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers"
)

// A Worker is a process that runs a team server's tasks. It only dials out.
type Worker struct {
	Host       Host
	Shared     Shared
	Server     *client.Remote
	Name, Pool string
	// Drain is closed to have the worker take no more work, and return once its tasks are over.
	Drain <-chan struct{}
}

// Run works until it has drained, or the server refuses its token. If ctx ends, it cancels its tasks.
func (w Worker) Run(ctx context.Context) error {
	machine, err := w.Host.teamMachineConfig(w.Shared)
	if err != nil {
		return err
	}
	slots := w.Host.Config.Slots
	if slots == 0 {
		return errors.New("a worker needs at least one slot")
	}
	if err := w.Host.checkSandbox(ctx); err != nil {
		return err
	}
	m := metrics.New(w.Host.Build)
	observer := m.Worker(slots)
	stopMetrics, err := listenForScrapes(w.Host.Config.MetricsListen, m.Handler())
	if err != nil {
		return err
	}
	defer stopMetrics()
	if w.Server == nil {
		return errors.New("a worker needs a server: set RUNCLERK_SERVER and RUNCLERK_TOKEN, or run `runclerk login URL`")
	}
	LimitMemory(teamMemory)
	scratch, release, err := lockScratch(w.Host.Dir)
	if err != nil {
		return err
	}
	defer release()
	machine.Scratch, machine.RemoteOnly = scratch, true
	return w.work(ctx, workers.Config{Name: w.Name, Pool: w.Pool, Build: w.Host.Build, Slots: slots, Machine: machine, Observer: observer, Fenced: true})
}

// work connects to the server, and runs the worker that config describes.
func (w Worker) work(ctx context.Context, config workers.Config) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, conn := range []**nats.Conn{&config.Control, &config.Bulk} {
		*conn, config.Principal, err = w.dial(ctx, stop)
		if err != nil || *conn == nil {
			return err
		}
		defer (*conn).Close()
	}
	config.Machine.Helpers = w.Host.newHelperPool()
	defer config.Machine.Helpers.Close()
	worker, err := workers.New(config)
	if err != nil {
		return err
	}
	go func() {
		if reached(ctx, worker.Ready()) {
			slog.Info("ready", "token", config.Principal, "slots", config.Slots, "pool", config.Pool, "sandbox", config.Machine.Level)
		}
	}()
	go func() {
		if reached(ctx, w.Drain) && reached(ctx, worker.Drain()) {
			stop(nil)
		}
	}()
	if err := worker.Run(ctx); err != nil {
		return err
	}
	return refusal(ctx)
}

// dial waits for a server that is not up yet. It returns no connection if the worker is stopped meanwhile.
func (w Worker) dial(ctx context.Context, refused func(error)) (conn *nats.Conn, principal string, err error) {
	for told := false; ; told = true {
		conn, principal, err = w.Server.DialForGood(ctx, refused)
		if !wire.Is(err, wire.Unavailable) {
			return conn, principal, err
		}
		if !told {
			slog.Warn("waiting for the server", "cause", err)
		}
		select {
		case <-w.Drain:
			return nil, "", nil
		case <-ctx.Done():
			return nil, "", refusal(ctx)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// refusal returns the server's refusal of the token, if that is what ended a worker's context.
func refusal(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}
