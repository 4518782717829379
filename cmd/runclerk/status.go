package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

func (a *app) status() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the daemon, its queue, its workers and what it stores",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := client.Call(cmd.Context(), a.client, wire.OpStatus, wire.None{})
			if err != nil {
				return err
			}
			var caches int64
			if !a.client.Team() {
				caches = node.CacheBytes(datadir.Dir(s.Home))
			}
			if asJSON {
				return printJSON(struct {
					wire.Status
					CacheBytes int64 `json:"cache_bytes"`
				}{s, caches})
			}
			facts := []narrate.Fact{
				{Label: "daemon", Lines: []string{fmt.Sprintf("runclerk %s, pid %d, up %s", s.Build.Version, s.PID, time.Since(s.StartedAt).Round(time.Second))}},
				{Label: "data", Lines: []string{s.Home}},
				{Label: "executions", Lines: []string{fmt.Sprintf("%d running, %d queued, %d awaiting approval", s.Running, s.Queued, s.Awaiting)}},
				{Label: "log", Lines: []string{narrate.Count(s.Log.Seq, "event") + ", " + narrate.Bytes(s.LogBytes)}},
				{Label: "output", Lines: []string{narrate.Bytes(s.OutputBytes) + " of a budget of " + narrate.Bytes(s.OutputBudget)}},
				{Label: "caches", Lines: []string{narrate.Bytes(caches)}},
			}
			if a.client.Team() {
				facts[0].Label, facts = "server", facts[:len(facts)-1]
				facts[1] = narrate.Fact{Label: "you", Lines: []string{s.You.Name + ", " + string(s.You.Role)}}
			}
			if a.client.Team() || s.SnapshotBytes > 0 {
				facts = append(facts, snapshotFact(s))
			}
			if s.Node != "" {
				facts = append(facts, narrate.Fact{Label: "leader", Lines: []string{s.Node}})
			}
			for _, w := range s.Workers {
				facts = append(facts, narrate.Fact{Label: "worker", Lines: []string{fmt.Sprintf("%s: %d of %d slots busy, sandbox %s", w.Name, w.Busy, w.Slots, w.Sandbox)}})
			}
			printFacts(facts)
			return s.Err()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) stop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon: running tasks are cancelled, and queued ones wait for its next start",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			err = node.Stop(cmd.Context(), dir, wire.Stop{})
			if errors.Is(err, client.ErrNotRunning) {
				say("%v", err)
				return nil
			}
			return err
		},
	}
}
