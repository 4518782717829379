package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/node"
)

func (a *app) daemon() *cobra.Command {
	return &cobra.Command{
		Use:    "daemon",
		Short:  "Be the per-user daemon; other commands start it",
		Hidden: true,
		Args:   takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := os.NewFile(3, "report")
			syscall.CloseOnExec(3)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			host, err := a.host()
			if err == nil {
				err = node.Daemon{Host: host, Report: report, Stopping: stop}.Run(ctx)
			}
			if err != nil {
				fmt.Fprintln(report, err)
			}
			return err
		},
	}
}
