package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/narrate"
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
				r, err := a.client.Rerun(ctx, wire.Rerun{Submission: s, Of: args[0]})
				if err != nil {
					return r.View, err
				}
				was, now := r.Original.Requested, r.Execution.Requested
				if was.Git != now.Git {
					say("the commit differs: it was %s, and is %s", cmp.Or(narrate.Commit(was.Git), "none"), cmp.Or(narrate.Commit(now.Git), "none"))
				} else if now.Git.Dirty && now.Snapshot == "" {
					say("the commit is the same, but both runs have uncommitted changes, which may differ")
				}
				if was.Config != now.Config {
					say("the config differs: it was %.12s, and is %.12s", was.Config, now.Config)
				}
				return r.View, nil
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
