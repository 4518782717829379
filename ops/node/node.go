package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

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
)

// A node is the process that owns a data directory: broker, store, orchestrator and worker.
// The daemon, a team server and a member of a cluster differ only in the first group of fields.
type node struct {
	host       Host
	machine    machine.Config           // of the embedded worker
	lockWait   time.Duration            // how long to wait for the data directory
	progress   func(done, total uint64) // of reading the log
	stop       func(wire.Stop) bool     // answers a request to stop, and reports whether it stops now
	drainTime  time.Duration            // how long its tasks get to finish when the node stops
	cluster    *broker.Cluster          // nil unless it is a member of one
	consoleURL string

	metrics   *metrics.Metrics
	token     string
	broker    *broker.Broker
	worker    *workers.Worker                           // nil for a node with no slots
	gate      atomic.Pointer[gateway.Gate]              // on a team server
	leader    atomic.Pointer[orchestrator.Orchestrator] // while this node leads
	member    atomic.Pointer[cluster.Member]            // once a node of a cluster has joined it
	shortcuts *rpc.Shortcuts                            // nil in a cluster, where the leader may be any node
}

func newNode(host Host, embedded machine.Config) *node {
	return &node{host: host, machine: embedded, progress: func(uint64, uint64) {}, metrics: metrics.New(host.Build)}
}

// run serves until ctx ends. It calls serving once the node answers, with a context that ends when
// the node has drained.
func (n *node) run(ctx context.Context, serving func(context.Context) error) error {
	lock, err := lockDir(ctx, n.host.Dir, n.lockWait)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := n.startBroker(); err != nil {
		return cmp.Or(store.Room(n.host.Dir, store.Outcome), err) // JetStream does not say why it cannot write.
	}
	defer n.broker.Close()
	n.machine.Helpers = n.host.newHelperPool()
	defer n.machine.Helpers.Close()
	worker, err := n.newWorker()
	if err != nil {
		return err
	}
	n.worker = worker
	slog.Info("starting", "version", n.host.Build.Version, "pid", os.Getpid())
	defer slog.Info("stopped", "pid", os.Getpid())

	// The three goroutines below are the orchestrator, the worker and the front ends. They start in that order. The
	// worker stops first, then the front ends, and last the orchestrator, which has to record how the executions ended.
	// In a cluster the leader steps down first, and the next leader records that.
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
			n.keepRecovering(ctx)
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
		listener, err := n.host.Dir.Listen()
		if err != nil {
			return err
		}
		group.Go(func() error { return n.broker.Serve(ctx, listener) })
		return serving(fronting)
	})
	return group.Wait()
}

// reached waits for ready to close, and reports false if ctx ends first.
func reached(ctx context.Context, ready <-chan struct{}) bool {
	select {
	case <-ready:
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *node) startBroker() (err error) {
	config := broker.Config{StoreDir: n.host.Dir.Path(datadir.Replica), Cluster: n.cluster, Authenticate: n.authenticate}
	if n.cluster == nil {
		if _, err := os.Stat(config.StoreDir); err == nil {
			return fmt.Errorf("%s belongs to a node of a cluster: start `runclerk serve` with its --node, --cluster-listen and --peers", n.host.Dir)
		}
		config.StoreDir, n.shortcuts = n.host.Dir.Path(datadir.Store), new(rpc.Shortcuts)
	}
	n.token, err = localToken(n.host.Dir)
	if err != nil {
		return err
	}
	n.broker, err = broker.Start(config)
	return err
}

// authenticate tells the broker whom a connection belongs to: this machine's user, or on a server a token's owner.
func (n *node) authenticate(token string) (principal string, ok bool) {
	if gate := n.gate.Load(); gate != nil && !broker.SameToken(token, n.token) {
		return gate.Principal(token)
	}
	return wire.Local, broker.SameToken(token, n.token)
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

// newWorker returns nil for a node with no slots.
func (n *node) newWorker() (w *workers.Worker, err error) {
	if n.host.Config.Slots == 0 {
		return nil, nil
	}
	config := workers.Config{Name: Hostname(), Build: n.host.Build, Principal: wire.Local, Slots: n.host.Config.Slots, Machine: n.machine, Shortcuts: n.shortcuts}
	if n.cluster != nil {
		config.Name, config.Fenced = n.cluster.Node, true
	}
	config.Observer = n.metrics.Worker(config.Slots)
	config.Control, err = n.broker.Connect(wire.Local, n.token)
	if err != nil {
		return nil, err
	}
	config.Bulk, err = n.broker.Connect(wire.Local, n.token)
	if err != nil {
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
