package node

import (
	"context"
	"os"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator"
	"github.com/runclerk/runclerk/orchestrator/cluster"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func (n *node) storeConfig() store.Config {
	config := store.Config{Dir: n.host.Dir, Connect: n.broker.ConnectStore, Replicas: 1, Progress: n.progress, Broker: n.broker}
	if n.cluster != nil {
		config.Replicas = cluster.Size
	}
	return config
}

// campaign joins the cluster, and runs a term each time that this node is elected.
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
	settings := n.host.Config
	config := orchestrator.Config{
		Store: s, Connect: n.broker.ConnectAPI, Shortcuts: n.shortcuts, Observer: n.metrics,
		Hello: wire.Hello{Build: n.host.Build, PID: os.Getpid()}, Owner: owner(), ConsoleURL: n.consoleURL,
		Stop: n.stop, Clustered: n.cluster != nil, Leading: leading,

		OutputBudget:      uint64(settings.OutputBudget.Bytes),
		ApprovalTimeout:   settings.ApprovalTimeout.Duration,
		SnapshotRetention: settings.SnapshotRetention.Duration,
		SnapshotQuota:     settings.SnapshotQuota.Bytes,
		MaxWaiting:        settings.MaxWaiting,
		RequestsPerSecond: settings.RequestsPerSecond,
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
