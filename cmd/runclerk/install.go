package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
)

func (a *app) install() *cobra.Command {
	var flags workFlags
	cmd := &cobra.Command{
		Use:   "install TOOL[@VERSION]",
		Short: "Install a tool with mise, in the sandbox, and print its path",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.work(cmd.Context(), flags, func(ctx context.Context, s wire.Submission) (wire.View, error) {
				return a.client.Install(ctx, wire.Install{Submission: s, Tool: args[0]})
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
