package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/narrate"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) approve() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Show what a waiting execution would run, and let it run once",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := client.Call(cmd.Context(), a.client, wire.OpTimeline, wire.Look{ID: args[0], Content: true})
			if err != nil {
				return err
			}
			x := t.Execution
			if x.Status != events.AwaitingApproval {
				return fmt.Errorf("%s does not await approval: it is %s", x.ID, x.Status)
			}
			changes, err := client.Call(cmd.Context(), a.client, wire.OpChanges, wire.Look{ID: x.ID})
			if err != nil {
				return err
			}
			if printFacts(narrate.Facts(t)); len(changes) > 0 {
				fmt.Println("\nSince the project was last trusted:")
			}
			for _, f := range changes {
				printf("  %s (%s)\n", f.Path, f.Change)
			}
			printDiffs(changes)
			if err := a.confirm(yes, "Run this once, if the files are still as they were when it was asked for?", "nothing was approved"); err != nil {
				return err
			}
			if _, err := client.Call(cmd.Context(), a.client, wire.OpApprove, wire.Look{ID: x.ID}); err != nil {
				return err
			}
			say("approved; `runclerk logs -f %s` follows it", x.ID)
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) reject() *cobra.Command {
	return &cobra.Command{
		Use:   "reject ID",
		Short: "Refuse an execution that awaits approval",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			view, err := client.Call(cmd.Context(), a.client, wire.OpReject, wire.Look{ID: args[0]})
			if err == nil {
				say("%s is %s", view.Execution.ID, view.Execution.Status)
			}
			return err
		},
	}
}
