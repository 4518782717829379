package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/workers"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/secret"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A node wires together all that owns a data directory: broker, store, orchestrator and worker.
type node struct {
	dir      datadir.Dir
	config   config
	build    wire.Build
	lockWait time.Duration
	progress func(done, total uint64)
	stop     func(wire.Stop) bool

	token        string
	broker       *broker.Broker
	orchestrator *orchestrator.Orchestrator
}

func (a *app) newNode() (n *node, err error) {
	n = &node{build: a.build, progress: func(uint64, uint64) {}}
	if n.dir, err = a.dataDir(); err != nil {
		return nil, err
	}
	if n.dir, err = n.dir.Create(); err != nil {
		return nil, err
	}
	n.config, err = readConfig(n.dir)
	return n, err
}

// limitMemory trades memory for fewer collections, up to a limit.
func limitMemory(bytes int64) {
	debug.SetGCPercent(400)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// lockDir takes the data directory for this process alone.
func lockDir(ctx context.Context, dir datadir.Dir, wait time.Duration) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+100*time.Millisecond)
	defer cancel()
	lock := flock.New(dir.Path(datadir.Lock))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another runclerk is using %s: run `runclerk stop`, or set another RUNCLERK_HOME", dir)
	} else if err != nil {
		return nil, err
	}
	return lock, nil
}

// run serves until ctx ends. It calls serving once the node answers; that must return when its own
// context ends.
func (n *node) run(ctx context.Context, serving func(context.Context) error) error {
	lock, err := lockDir(ctx, n.dir, n.lockWait)
	if err != nil {
		return err
	}
	defer lock.Close()
	if n.token, err = localToken(n.dir); err != nil {
		return err
	}
	pool := sandbox.NewPool(n.config.Slots + 4)
	defer pool.Close()
	n.broker, err = broker.Start(broker.Config{StoreDir: n.dir.Path(datadir.Store), Authenticate: func(token string) (string, bool) {
		return wire.Local, broker.SameToken(token, n.token)
	}})
	if err != nil {
		return err
	}
	defer n.broker.Close()
	s, err := store.Open(ctx, store.Config{Dir: n.dir, Connect: n.broker.ConnectStore, Replicas: 1, Progress: n.progress})
	if err != nil {
		return err
	}
	defer s.Close()
	n.orchestrator, err = orchestrator.New(ctx, orchestrator.Config{
		Store: s, Connect: n.broker.ConnectAPI, Hello: wire.Hello{Build: n.build, PID: os.Getpid()}, Owner: owner(),
		OutputBudget: uint64(n.config.OutputBudget.Bytes), ApprovalTimeout: n.config.ApprovalTimeout.Duration, Stop: n.stop,
	})
	if err != nil {
		return err
	}
	worker, err := n.newWorker(pool)
	if err != nil {
		return err
	}
	slog.Info("starting", "version", n.build.Version, "pid", os.Getpid(), "events", s.History.Position().Seq)
	defer slog.Info("stopped", "pid", os.Getpid())

	// The worker stops first, and the orchestrator stays to record how its executions ended.
	group, ctx := errgroup.WithContext(ctx)
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return n.orchestrator.Run(recording) })
	group.Go(func() error {
		defer stopRecording()
		if !reached(ctx, n.orchestrator.Ready()) {
			return nil
		}
		return worker.Run(working)
	})
	group.Go(func() error {
		defer stopWorking()
		defer n.orchestrator.Pause()
		if !reached(ctx, worker.Ready()) {
			return nil
		}
		listener, err := n.dir.Listen()
		if err != nil {
			return err
		}
		group.Go(func() error { return serving(ctx) })
		return n.broker.Serve(ctx, listener)
	})
	return group.Wait()
}

func reached(ctx context.Context, ready <-chan struct{}) bool {
	select {
	case <-ready:
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *node) newWorker(pool *sandbox.Pool) (*workers.Worker, error) {
	m, err := newMachine(n.dir, n.config, pool)
	if err != nil {
		return nil, err
	}
	config := workers.Config{Name: hostname(), Principal: wire.Local, Slots: n.config.Slots, Machine: m}
	if config.Control, err = n.broker.Connect(wire.Local, n.token); err != nil {
		return nil, err
	}
	if config.Bulk, err = n.broker.Connect(wire.Local, n.token); err != nil {
		return nil, err
	}
	return workers.New(config)
}

func newMachine(dir datadir.Dir, c config, pool *sandbox.Pool) (*machine.Machine, error) {
	return machine.New(machine.Config{
		Level: c.Sandbox, Pool: pool, DataDir: string(dir), Scratch: dir.Path(datadir.Scratch),
		Caches: workspace.Caches(dir.Path(datadir.Caches)), Secrets: secret.Store(dir.Path(datadir.Secrets)),
	})
}

// localToken keeps the same token across restarts, so that starting needs no free space.
func localToken(dir datadir.Dir) (string, error) {
	if token, err := os.ReadFile(dir.Path(datadir.Token)); err == nil && len(token) > 0 {
		return string(token), nil
	}
	token := rand.Text()
	return token, renameio.WriteFile(dir.Path(datadir.Token), []byte(token), 0o600)
}

// owner returns the name of the user, from the system and not from the environment.
func owner() string {
	uid := strconv.Itoa(os.Getuid())
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return "uid " + uid
}

func hostname() string {
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}
