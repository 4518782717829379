package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/workspace"
)

func (a *app) cache() *cobra.Command {
	var all bool
	clearCmd := &cobra.Command{
		Use:   "clear",
		Short: "Delete this project's caches: all that its tasks wrote in their private home",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			local := client.New(a, a.lookup) // The caches are this machine's, whichever server is in use.
			defer local.Close()
			status, err := client.Call(cmd.Context(), local, wire.OpStatus, wire.None{})
			if err != nil {
				return err
			}
			if status.Running > 0 {
				return errors.New("tasks are running, and may be using the caches: wait for them, or cancel them")
			}
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			if node.HasWorker(dir) {
				return errors.New("a `runclerk worker` uses these caches: stop it first")
			}
			path := dir.Path(datadir.Caches)
			if !all {
				project, err := client.Call(cmd.Context(), local, wire.OpProject, a.source())
				if err != nil {
					return err
				}
				path = workspace.Caches(path).Dir(project.Project)
			}
			size := workspace.Size(path)
			if err := files.RemoveAll(path); err != nil {
				return err
			}
			say("freed %s", narrate.Bytes(size))
			return nil
		},
	}
	clearCmd.Flags().BoolVar(&all, "all", false, "of every project")
	return group("cache", "Manage the caches that tasks keep between runs", clearCmd)
}
