package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/docs"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/mcpfront"
	"github.com/runclerk/runclerk/ops/console"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A Server is a team's node, alone or as one of a cluster's three. With no slots it runs no tasks itself.
type Server struct {
	Host   Host
	Shared Shared
	Port   Port
	// Cluster has no Listen address for a single server. Its TLS is taken from the port.
	Cluster broker.Cluster
	// DrainTime is how long this process's tasks get to finish when it stops.
	DrainTime time.Duration
	// Stopping is called when the server begins to stop although its context has not ended.
	Stopping func()
}

// Run serves until ctx ends or a client on this machine stops the server, and then drains.
func (s Server) Run(ctx context.Context) error {
	embedded, err := s.Host.teamMachineConfig(s.Shared)
	if err != nil {
		return err
	}
	if err := s.Port.load(); err != nil {
		return err
	}
	n := newNode(s.Host, embedded)
	n.cluster, err = checkCluster(s.Cluster, s.Port.tls)
	if err != nil {
		return err
	}
	if s.Host.Config.Slots > 0 {
		if err := s.Host.checkSandbox(ctx); err != nil {
			return err
		}
	}
	// `runclerk token create` may have started a daemon here.
	err = Stop(ctx, s.Host.Dir, wire.Stop{WhenIdle: true})
	if err != nil && !errors.Is(err, client.ErrNotRunning) {
		slog.Debug("asking the daemon to make way", "error", err)
	}
	listener, err := s.Port.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	LimitMemory(teamMemory)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n.drainTime, n.consoleURL = s.DrainTime, s.Port.url(listener)
	n.stop = func(request wire.Stop) bool {
		if request.WhenIdle { // A server is not replaced just because a client is newer.
			return false
		}
		cancel()
		s.Stopping()
		return true
	}
	stopMetrics, err := n.serveMetrics()
	if err != nil {
		return err
	}
	defer stopMetrics()
	return n.run(ctx, func(ctx context.Context) error { return n.serveHTTP(ctx, listener, &s.Port) })
}

func (n *node) serveHTTP(ctx context.Context, listener net.Listener, port *Port) error {
	conn, err := n.broker.ConnectAPI()
	if err != nil {
		return err
	}
	gate := gateway.NewGate(conn, n.broker.Connect)
	n.gate.Store(gate)
	front, err := mcpfront.New(mcpfront.Config{Version: n.host.Build.Version, Guide: docs.ExecutionModel, Called: n.metrics.Called})
	if err != nil {
		return err
	}
	handler := gateway.New(gateway.Config{
		Gate: gate, Bridge: n.broker.Bridge, MCP: front.Handler(), KnowsHost: port.knowsHost,
		Console: console.ForTeam(console.Config{Stopping: ctx}, gate), Healthy: n.broker.Healthy, Ready: n.ready,
	})
	slog.Info("serving", "url", n.consoleURL, "listen", listener.Addr().String())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return gate.Run(ctx) })
	group.Go(func() error { return gateway.Serve(ctx, listener, handler, front.EndWaits) })
	return group.Wait()
}
