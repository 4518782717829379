package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
)

func (a *app) rerun() *cobra.Command {
	var flags workFlags
	cmd := &cobra.Command{
		Use:   "rerun ID",
		Short: "Run an execution's command again, as a new execution under today's policy",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.work(cmd.Context(), flags, func(ctx context.Context, s wire.Submission) (wire.View, error) {
				rerun := wire.Rerun{Submission: s, Of: args[0], Override: true}
				r, err := a.client.Rerun(ctx, rerun)
				if wire.Is(err, wire.RerunDiffers) {
					for _, difference := range wire.AsError(err).Names {
						say("%s", difference)
					}
					rerun.Anyway = true
					r, err = a.client.Rerun(ctx, rerun)
				}
				if err != nil {
					return r.View, err
				}
				if was, now := r.Original.Requested, r.Execution.Requested; was.Git == now.Git && now.Git.Dirty && now.Snapshot == "" {
					say("the commit is the same, but both runs have uncommitted changes, which may differ")
				}
				return r.View, nil
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
