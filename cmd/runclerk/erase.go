package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) auditErase() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase ID",
		Short: "Remove an execution's command text, output, private inputs and stored changes, for good",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := client.Call(cmd.Context(), a.client, wire.OpPlanErase, wire.Look{ID: args[0]})
			if err != nil {
				return err
			}
			id, removes := plan.View.Execution.ID, narrate.Removes(plan)
			switch {
			case plan.View.Kept.Erased != nil: // It may not be finished yet.
				say("%s was already %s", id, plan.View.Kept.Erased)
			case len(removes) == 0:
				say("nothing of %s is stored beside the log, and the log is never edited", id)
				return nil
			default:
				printErasePlan(plan, removes)
				if err := a.confirm(yes, "Erase that for good?", "nothing was erased"); err != nil {
					return err
				}
			}
			return a.erase(cmd.Context(), id)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func printErasePlan(plan wire.ErasePlan, removes []string) {
	x := plan.View.Execution
	stays := []string{"its events: who asked, when, in which folder, and how it ended"}
	if len(x.Requested.Args) > 0 {
		stays = append(stays, "its arguments, which are in the log")
	}
	printFacts([]narrate.Fact{
		{Label: "id", Lines: []string{x.ID}},
		{Label: "what", Lines: []string{display.Clip(narrate.Asked(plan.View.Record()), 200)}},
		{Label: "asked by", Lines: []string{x.Actor + ", on " + narrate.Time(x.RequestedAt)}},
		{Label: "removes", Lines: removes},
		{Label: "keeps", Lines: stays},
	})
}

func (a *app) erase(ctx context.Context, id string) error {
	done, err := client.Call(ctx, a.client, wire.OpErase, wire.Look{ID: id})
	if err != nil {
		return err
	}
	if done.Unfinished != "" {
		return fmt.Errorf("%s is recorded as erased and is no longer shown, but its bytes are not off every disk yet (%s). "+
			"runclerk keeps trying, and `runclerk status` lists that until it is done", id, done.Unfinished)
	}
	say("erased %s. Backups that were made before now still hold it", id)
	return nil
}
