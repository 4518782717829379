package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) snapshots() *cobra.Command {
	var ask wire.Prune
	prune := &cobra.Command{
		Use:   "prune",
		Short: "Delete your unused snapshots from the server now",
		Long: "Delete your unused snapshots from the server now. Their executions can then no longer be rerun, and changed files\n" +
			"that have not come back yet are gone. What an unfinished execution, a review or another actor needs is kept.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			freed, err := client.Call(cmd.Context(), a.client, wire.OpPrune, ask)
			if err == nil {
				say("freed %s", narrate.Bytes(freed))
			}
			return err
		},
	}
	prune.Flags().StringVar(&ask.Actor, "actor", "", "those of the actor of this `NAME`; for an admin")
	prune.Flags().BoolVar(&ask.All, "all", false, "those of every actor; for an admin")
	prune.Flags().BoolVar(&ask.Pushed, "pushed", false, "the pushed ones too, which must then be pushed again")
	prune.MarkFlagsMutuallyExclusive("actor", "all")
	return group("snapshots", "Manage the working trees that a team server keeps", prune)
}

// snapshotFact is the part of `status` about snapshots.
func snapshotFact(s wire.Status) narrate.Fact {
	fact := narrate.Fact{Label: "snapshots", Lines: []string{narrate.Bytes(s.SnapshotBytes)}}
	for _, u := range s.SnapshotUsage {
		fact.Lines = append(fact.Lines, fmt.Sprintf("%s: %s of a quota of %s", u.Actor, narrate.Bytes(u.Bytes), narrate.Bytes(u.Quota)))
	}
	return fact
}
