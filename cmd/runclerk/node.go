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
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/ops/metrics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/cluster"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/workers"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A node wires together all that owns a data directory: broker, store, orchestrator and worker.
// The daemon, a team server and a member of a cluster differ only in these settings.
type node struct {
	dir        datadir.Dir
	config     config
	build      wire.Build
	lockWait   time.Duration
	progress   func(done, total uint64)
	stop       func(wire.Stop) bool
	machine    machine.Config // of the embedded worker
	drainTime  time.Duration  // how long its tasks get to finish when the node stops
	cluster    *broker.Cluster
	consoleURL string
	metrics    *metrics.Metrics

	token     string
	broker    *broker.Broker
	gate      atomic.Pointer[gateway.Gate]              // on a team server
	leader    atomic.Pointer[orchestrator.Orchestrator] // while this node leads
	member    atomic.Pointer[cluster.Member]            // once a node of a cluster has joined it
	shortcuts *rpc.Shortcuts                            // nil in a cluster, where the leader may be any node
}

func (a *app) newNode() (n *node, err error) {
	n = &node{build: a.build, progress: func(uint64, uint64) {}, metrics: metrics.New(a.build)}
	if n.dir, n.config, err = a.ownDir(); err != nil {
		return nil, err
	}
	n.machine = machineConfig(n.dir, n.config)
	return n, nil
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
		return nil, fmt.Errorf("another runclerk is using %s: stop that, or set another RUNCLERK_HOME", dir)
	} else if err != nil {
		return nil, err
	}
	return lock, nil
}

// run serves until ctx ends. It calls serving once the node answers, with a context that ends when
// the node has drained.
func (n *node) run(ctx context.Context, serving func(context.Context) error) error {
	lock, err := lockDir(ctx, n.dir, n.lockWait)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := n.startBroker(); err != nil {
		return cmp.Or(store.Room(n.dir, store.Outcome), err) // JetStream does not say why it cannot write.
	}
	defer n.broker.Close()
	n.machine.Pool = sandbox.NewPool(n.config.Slots + 4)
	defer n.machine.Pool.Close()
	worker, err := n.newWorker()
	if err != nil {
		return err
	}
	slog.Info("starting", "version", n.build.Version, "pid", os.Getpid())
	defer slog.Info("stopped", "pid", os.Getpid())

	// The parts stop in turn: the worker, then the front ends, and last the orchestrator, which has
	// to record how the executions ended. A cluster's leader stands down first, for another to do that.
	group, ctx := errgroup.WithContext(ctx)
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	fronting, stopFronting := context.WithCancel(context.WithoutCancel(ctx))
	led := make(chan struct{})
	announce := sync.OnceFunc(func() { close(led) })
	group.Go(func() error {
		if n.cluster == nil {
			return n.leadAlone(recording, announce)
		}
		announce()
		group.Go(func() error {
			n.keepMending(ctx)
			return nil
		})
		return n.campaign(ctx)
	})
	group.Go(func() error {
		defer stopFronting()
		if !reached(ctx, led) {
			return nil
		}
		return n.work(ctx, worker)
	})
	group.Go(func() error {
		defer stopRecording()
		if !reached(ctx, led) || worker != nil && n.cluster == nil && !reached(ctx, worker.Ready()) {
			<-fronting.Done()
			return nil
		}
		listener, err := n.dir.Listen()
		if err != nil {
			return err
		}
		group.Go(func() error { return n.broker.Serve(ctx, listener) })
		return serving(fronting)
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

func (n *node) startBroker() (err error) {
	config := broker.Config{StoreDir: n.dir.Path(datadir.Replica), Cluster: n.cluster, Authenticate: func(token string) (string, bool) {
		if gate := n.gate.Load(); gate != nil && !broker.SameToken(token, n.token) {
			return gate.Principal(token)
		}
		return wire.Local, broker.SameToken(token, n.token)
	}}
	if n.cluster == nil {
		if _, err := os.Stat(config.StoreDir); err == nil {
			return fmt.Errorf("%s belongs to a node of a cluster: start `runclerk serve` with its --node, --cluster-listen and --peers", n.dir)
		}
		config.StoreDir, n.shortcuts = n.dir.Path(datadir.Store), new(rpc.Shortcuts)
	}
	if n.token, err = localToken(n.dir); err == nil {
		n.broker, err = broker.Start(config)
	}
	return err
}

func (n *node) storeConfig() store.Config {
	config := store.Config{Dir: n.dir, Connect: n.broker.ConnectStore, Replicas: 1, Progress: n.progress, Broker: n.broker}
	if n.cluster != nil {
		config.Replicas = cluster.Size
	}
	return config
}

func (n *node) campaign(ctx context.Context) error {
	member, err := cluster.Join(ctx, n.cluster.Node, n.broker, n.storeConfig())
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Being stopped is no failure.
	} else if err != nil {
		return err
	}
	n.member.Store(member)
	member.CatchUp(ctx)
	member.Run(ctx, func(ctx context.Context, leading func() bool) error { return n.term(ctx, leading, func() {}) })
	return nil
}

// ready returns why this node should not be sent commands, nor be counted on while another restarts.
func (n *node) ready(ctx context.Context) (wire.Health, error) {
	health, err := n.gate.Load().Ready(ctx)
	if err != nil || n.cluster == nil {
		return health, err
	}
	member := n.member.Load()
	if member == nil || !member.CaughtUp() {
		return health, wire.Errorf(wire.Unavailable, "this node is still catching up with the others")
	}
	return health, member.Yielding()
}

// term runs one orchestrator, and calls ready once that answers.
func (n *node) term(ctx context.Context, leading func() bool, ready func()) error {
	s, err := store.Open(ctx, n.storeConfig())
	if err != nil {
		return err
	}
	defer s.Close()
	config := orchestrator.Config{
		Store: s, Connect: n.broker.ConnectAPI, Hello: wire.Hello{Build: n.build, PID: os.Getpid()}, Owner: owner(), Stop: n.stop,
		OutputBudget: uint64(n.config.OutputBudget.Bytes), ApprovalTimeout: n.config.ApprovalTimeout.Duration,
		SnapshotRetention: n.config.SnapshotRetention.Duration, MaxWaiting: n.config.MaxWaiting, RequestsPerSecond: n.config.RequestsPerSecond,
		SnapshotQuota: n.config.SnapshotQuota.Bytes, Clustered: n.cluster != nil, Leading: leading, ConsoleURL: n.consoleURL, Observer: n.metrics, Shortcuts: n.shortcuts,
	}
	if n.cluster != nil {
		config.Hello.Node, config.Cluster = n.cluster.Node, n.member.Load()
	}
	o, err := orchestrator.New(ctx, config)
	if err != nil {
		return err
	}
	n.leader.Store(o)
	defer n.leader.Store(nil)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if reached(ctx, o.Ready()) {
			ready()
		}
	}()
	return o.Run(ctx)
}

// work runs the embedded worker, if there is one, until ctx ends and it has had its time to drain.
func (n *node) work(ctx context.Context, worker *workers.Worker) error {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() {
		defer stop()
		if o := n.leader.Load(); o != nil {
			o.Pause()
		}
		if worker != nil {
			select {
			case <-worker.Drain():
			case <-time.After(n.drainTime):
			}
		}
	})()
	if worker == nil {
		<-working.Done()
		return nil
	}
	return worker.Run(working)
}

func (n *node) newWorker() (w *workers.Worker, err error) {
	if n.config.Slots == 0 {
		return nil, nil
	}
	config := workers.Config{Name: hostname(), Build: n.build, Principal: wire.Local, Slots: n.config.Slots, Machine: n.machine, Shortcuts: n.shortcuts}
	if n.cluster != nil {
		config.Name, config.Fenced = n.cluster.Node, true
	}
	config.Observer = n.metrics.Worker(config.Slots)
	if config.Control, err = n.broker.Connect(wire.Local, n.token); err != nil {
		return nil, err
	}
	if config.Bulk, err = n.broker.Connect(wire.Local, n.token); err != nil {
		return nil, err
	}
	return workers.New(config)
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
