package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/node"
)

func (a *app) worker() *cobra.Command {
	var worker node.Worker
	var service serviceFlags
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a team server's tasks on this machine; it only dials out",
		Long: "Run a team server's tasks on this machine, with RUNCLERK_SERVER and a worker's RUNCLERK_TOKEN. It only dials out.\n\n" +
			"On SIGTERM it takes no more work, and exits once its tasks are over. A second signal cancels them.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			host, err := a.host()
			if err != nil {
				return err
			}
			host.Config.MetricsListen = "" // That address is for the daemon, which may share the data directory.
			if err := service.apply(cmd, &host.Config); err != nil {
				return err
			}
			if a.serverErr != nil {
				return a.serverErr
			}
			ctx, drain := drainOnSignal(cmd.Context())
			worker.Host, worker.Shared = host, node.Shared{Lookup: a.lookup, Allow: service.allow}
			worker.Server, worker.Drain = a.server, drain
			return worker.Run(ctx)
		},
	}
	service.addTo(cmd)
	cmd.Flags().StringVar(&worker.Pool, "pool", "", "take only the tasks that ask for the pool of this `NAME`")
	cmd.Flags().StringVar(&worker.Name, "name", node.Hostname(), "the `NAME` that the history shows, after the token's")
	return cmd
}

// drainOnSignal returns a channel that the first signal closes, and a context that the second ends.
func drainOnSignal(ctx context.Context) (context.Context, <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	ctx, cancel := context.WithCancel(ctx)
	drain := make(chan struct{})
	go func() {
		defer cancel()
		<-signals
		slog.Info("draining; signal again to cancel the running tasks")
		close(drain)
		<-signals
	}()
	return ctx, drain
}
