package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) push() *cobra.Command {
	return &cobra.Command{
		Use:   "push",
		Short: "Publish this working tree under the project's name, for agents that have only the server's URL",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			info, err := client.Call(cmd.Context(), a.client, wire.OpPush, a.source())
			if err != nil {
				return err
			}
			fmt.Println(info.Snapshot)
			say("pushed %s", info.Project)
			if !info.Trusted {
				say("a reviewer may have to trust it first: %s", wire.Source{Project: info.Project, Snapshot: info.Snapshot}.TrustCommand(""))
			}
			return nil
		},
	}
}
