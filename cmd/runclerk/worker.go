package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/metrics"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/secret"
	"github.com/runclerk/runclerk/workers/workspace"
)

// workerFlags are those of every command that runs a team's tasks.
type workerFlags struct {
	slots int
	allow []string
}

func (f *workerFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.slots, "slots", defaultSlots(), "run at most `N` executions at once")
	cmd.Flags().StringSliceVar(&f.allow, "allow", nil, "let projects be granted `WHAT` of this machine: paths, ports, sockets, unconfined")
}

// apply sets up a machine for other people's snapshots, which run with this process's own environment.
func (f *workerFlags) apply(a *app, cmd *cobra.Command, c *config, m *machine.Config) error {
	if cmd.Flags().Changed("slots") {
		c.Slots = f.slots
	}
	if c.Slots < 0 || c.Slots > maxSlots {
		return fmt.Errorf("--slots must be from 0 to %d", maxSlots)
	}
	m.Env = wire.Travelling(a.lookup)
	for _, name := range []string{"TASK_MCP_MODE", "TASK_MCP_JUSTFILE", "TASK_MCP_ALLOWED_DIRS"} {
		delete(m.Env, name)
	}
	for _, value := range f.allow {
		if err := m.Ceiling.Allow(value); err != nil {
			return err
		}
	}
	return nil
}

func machineConfig(dir datadir.Dir, c config) machine.Config {
	return machine.Config{
		Level: c.Sandbox, DataDir: string(dir), Scratch: dir.Path(datadir.Scratch), Written: &workspace.Written{Dir: dir.Path(datadir.Written)},
		Caches: workspace.Caches(dir.Path(datadir.Caches)), Secrets: secret.Store(dir.Path(datadir.Secrets)),
	}
}

// checkLevel keeps a worker whose sandbox cannot start from taking work that it would only fail.
func (a *app) checkLevel(ctx context.Context, dir datadir.Dir, c config) error {
	pool := sandbox.NewPool(0)
	defer pool.Close()
	if err := pool.Check(ctx, c.Sandbox); err != nil {
		fix, _ := a.sandboxFix(ctx, dir)
		return fmt.Errorf("%w\n\n%s", err, fix)
	}
	return nil
}

func (a *app) worker() *cobra.Command {
	var flags workerFlags
	var service serviceFlags
	config := workers.Config{Fenced: true}
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a team server's tasks on this machine; it only dials out",
		Long: "Run a team server's tasks on this machine, with RUNCLERK_SERVER and a worker's RUNCLERK_TOKEN. It only dials out.\n\n" +
			"On SIGTERM it takes no more work, and exits once its tasks are over. A second signal cancels them.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, settings, err := a.ownDir()
			if err != nil {
				return err
			}
			config.Build, config.Machine = a.build, machineConfig(dir, settings)
			if err := cmp.Or(service.apply(), flags.apply(a, cmd, &settings, &config.Machine)); err != nil {
				return err
			}
			if config.Slots = settings.Slots; config.Slots == 0 {
				return errors.New("a worker needs at least one slot")
			}
			if err := a.checkLevel(cmd.Context(), dir, settings); err != nil {
				return err
			}
			m := metrics.New(a.build)
			config.Observer = m.Worker(config.Slots)
			stopMetrics, err := listenForScrapes(service.metrics, m.Handler())
			if err != nil {
				return err
			}
			defer stopMetrics()
			return a.beWorker(cmd.Context(), dir, config)
		},
	}
	flags.addTo(cmd)
	service.addTo(cmd)
	cmd.Flags().StringVar(&config.Pool, "pool", "", "take only the tasks that ask for the pool of this `NAME`")
	cmd.Flags().StringVar(&config.Name, "name", hostname(), "the `NAME` that the history shows, after the token's")
	return cmd
}

func (a *app) beWorker(ctx context.Context, dir datadir.Dir, config workers.Config) error {
	remote, err := a.remote()
	if err != nil || remote == nil {
		return cmp.Or(err, errors.New("a worker needs a server: set RUNCLERK_SERVER and RUNCLERK_TOKEN, or run `runclerk login URL`"))
	}
	limitMemory(serverMemory)
	scratch, release, err := ownScratch(dir)
	if err != nil {
		return err
	}
	defer release()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, conn := range []**nats.Conn{&config.Control, &config.Bulk} {
		if *conn, config.Principal, err = dialPatiently(ctx, remote, signals, stop); err != nil || *conn == nil {
			return err
		}
		defer (*conn).Close()
	}
	pool := sandbox.NewPool(config.Slots + 4)
	defer pool.Close()
	config.Machine.Pool, config.Machine.Scratch, config.Machine.Remote = pool, scratch, true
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
		<-signals
		slog.Info("draining; signal again to cancel the running tasks")
		select {
		case <-worker.Drain():
		case <-signals:
		}
		stop(nil)
	}()
	if err = worker.Run(ctx); err == nil && !errors.Is(context.Cause(ctx), context.Canceled) {
		err = context.Cause(ctx)
	}
	return err
}

// dialPatiently waits for a server that is not up yet. It returns no connection after a signal.
func dialPatiently(ctx context.Context, remote *client.Remote, signals <-chan os.Signal, refused func(error)) (*nats.Conn, string, error) {
	for told := false; ; told = true {
		conn, principal, err := remote.DialForGood(ctx, refused)
		if !wire.Is(err, wire.Unavailable) {
			return conn, principal, err
		}
		if !told {
			slog.Warn("waiting for the server", "cause", err)
		}
		select {
		case <-signals:
			return nil, "", nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// ownScratch returns a scratch folder that no other worker with this data directory is using.
func ownScratch(dir datadir.Dir) (path string, release func(), err error) {
	for n := 1; ; n++ {
		path = fmt.Sprintf("%s-%d", dir.Path(datadir.Scratch), n)
		lock := flock.New(path + ".lock")
		if taken, err := lock.TryLock(); taken || err != nil {
			return path, func() { lock.Close() }, err
		}
	}
}
