package main

import (
	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) cache() *cobra.Command {
	var all bool
	clearCmd := &cobra.Command{
		Use:   "clear",
		Short: "Delete this project's caches: all that its tasks wrote in their private home",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			caches := node.Caches{Dir: dir, Daemon: client.New(a, a.lookup)}
			defer caches.Daemon.Close()
			var freed int64
			if all {
				freed, err = caches.ClearAll(cmd.Context())
			} else {
				freed, err = caches.Clear(cmd.Context(), a.source())
			}
			if err == nil {
				say("freed %s", narrate.Bytes(freed))
			}
			return err
		},
	}
	clearCmd.Flags().BoolVar(&all, "all", false, "of every project")
	return group("cache", "Manage the caches that tasks keep between runs", clearCmd)
}
