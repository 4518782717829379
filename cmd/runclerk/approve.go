package main

import (
	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) approve() *cobra.Command {
	var yes bool
	var shown reviewFlags
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Show what a waiting execution would run, and let it run once",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			review, err := client.Call(ctx, a.client, wire.OpReviewRun, wire.Look{ID: args[0]})
			if err != nil {
				return err
			}
			x := review.Execution
			read := func(reading wire.Reading) (wire.Page, error) {
				return client.Call(ctx, a.client, wire.OpReadRun, wire.ReadRun{Reading: reading, ID: x.ID, Base: review.BaseSeq()})
			}
			if shown.file != "" {
				return printPages(read, shown.file)
			}
			words := narrate.RunReview(review)
			if err := printReview(words, shown.all, read); err != nil {
				return err
			}
			if err := a.confirm(yes, words.Question, "nothing was approved"); err != nil {
				return err
			}
			approval := wire.Approve{ID: x.ID, Shown: &wire.Shown{Base: review.BaseSeq(), All: shown.all}}
			if _, err := client.Call(ctx, a.client, wire.OpApprove, approval); err != nil {
				return err
			}
			say("approved; `runclerk logs -f %s` follows it", x.ID)
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	shown.addTo(cmd)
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
