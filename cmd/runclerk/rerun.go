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
				view, err := a.client.Rerun(ctx, rerun)
				if wire.Is(err, wire.RerunDiffers) {
					for _, difference := range wire.AsError(err).Names {
						say("%s", difference)
					}
					rerun.Anyway = true
					view, err = a.client.Rerun(ctx, rerun)
				}
				return view, err
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
