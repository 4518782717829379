package main

import (
	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) cancel() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "Stop an execution: TERM to all its processes, then KILL after five seconds",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			view, err := client.Call(cmd.Context(), a.client, wire.OpCancel, wire.Look{ID: args[0], WaitMS: wire.MaxWait.Milliseconds()})
			if err == nil {
				say("%s is %s", view.Execution.ID, view.Execution.Status)
			}
			return err
		},
	}
}
