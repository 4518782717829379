package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) takeName() *cobra.Command {
	return &cobra.Command{
		Use:   "take-name",
		Short: "Give this project's name on the team server to this repository",
		Long: "Give this project's name on the team server to this repository, with the name's history, trust and secrets.\n" +
			"It is for a repository that has moved, or whose name another one has taken, and it needs a reviewer.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !a.client.Team() {
				return cmp.Or(a.serverErr, errors.New("only a team server names projects: run `runclerk login URL`, or set RUNCLERK_SERVER"))
			}
			named, err := a.client.TakeName(cmd.Context(), a.source())
			if err != nil {
				return err
			}
			say("the project %s is now %s", named.Project, named.Naming.Origin)
			return nil
		},
	}
}
