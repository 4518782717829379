package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/docs"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/mcpfront"
	"github.com/runclerk/runclerk/ops/console"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// serverMemory is [daemonMemory] for a process that serves a team.
const serverMemory = 230 << 20

func (a *app) serve() *cobra.Command {
	var port portFlags
	var flags workerFlags
	var service serviceFlags
	var drainTime time.Duration
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a team on one port: MCP over HTTP, the CLI, workers and the console",
		Long: "Serve a team on one port: MCP over HTTP at /mcp, the CLI, workers and the console.\n\n" +
			"Make the first token on this machine, with `runclerk token create`. With --node, --cluster-listen, --peers\n" +
			"and RUNCLERK_CLUSTER_SECRET, three of these form a cluster. --slots 0 runs no tasks in this process.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer context.AfterFunc(ctx, stop)() // A second signal ends the process at once.
			n, err := a.newNode()
			if err != nil {
				return err
			}
			if err := cmp.Or(service.apply(), flags.apply(a, cmd, &n.config, &n.machine), port.load()); err != nil {
				return err
			}
			if n.cluster, err = port.cluster(); err != nil {
				return err
			}
			if n.config.Slots > 0 {
				if err := a.checkLevel(ctx, n.dir, n.config); err != nil {
					return err
				}
			}
			// `runclerk token create` may have started a daemon here.
			if err := a.stopDaemon(ctx, wire.Stop{WhenIdle: true}); err != nil && !errors.Is(err, client.ErrNotRunning) {
				slog.Debug("asking the daemon to make way", "error", err)
			}
			listener, err := port.open()
			if err != nil {
				return err
			}
			defer listener.Close()
			limitMemory(serverMemory)
			n.drainTime, n.consoleURL = drainTime, port.url(listener)
			n.stop = func(ask wire.Stop) bool {
				if !ask.WhenIdle { // A server is not replaced just because a client is newer.
					stop()
				}
				return !ask.WhenIdle
			}
			stopMetrics, err := n.serveMetrics(cmp.Or(service.metrics, n.config.MetricsListen))
			if err != nil {
				return err
			}
			defer stopMetrics()
			return n.run(ctx, func(ctx context.Context) error { return n.serveHTTP(ctx, listener, &port) })
		},
	}
	port.addTo(cmd)
	flags.addTo(cmd)
	service.addTo(cmd)
	cmd.Flags().DurationVar(&drainTime, "drain", time.Minute, "on SIGTERM, give this process's tasks this long to finish")
	return cmd
}

func (n *node) serveHTTP(ctx context.Context, listener net.Listener, port *portFlags) error {
	conn, err := n.broker.ConnectAPI()
	if err != nil {
		return err
	}
	gate := gateway.NewGate(conn, n.broker.Connect)
	n.gate.Store(gate)
	front, err := mcpfront.New(mcpfront.Config{Version: n.build.Version, Guide: docs.ExecutionModel, Called: n.metrics.Called})
	if err != nil {
		return err
	}
	handler := gateway.New(gateway.Config{
		Gate: gate, Bridge: n.broker.Bridge, MCP: front.Handler(), KnowsHost: port.knowsHost,
		Console: console.ForTeam(consoleConfig(ctx), gate), Healthy: n.broker.Healthy, Ready: n.ready,
	})
	slog.Info("serving", "url", n.consoleURL, "listen", listener.Addr().String())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return gate.Run(ctx) })
	group.Go(func() error { return serveUntil(ctx, listener, handler, front.EndWaits) })
	return group.Wait()
}

// serveUntil serves HTTP until ctx ends. It then calls hurry, and lets open requests answer.
func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler, hurry func()) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	hurry()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil { // A stream that a client holds open never ends by itself.
		return server.Close()
	}
	return nil
}
