package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// showBytes is how much output show --json has. logs has all of it.
const showBytes = 100_000

func (a *app) show() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show an execution's record and its timeline",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			look := wire.Look{ID: args[0], Content: true}
			if asJSON {
				look.Bytes = showBytes
			}
			t, err := client.Call(cmd.Context(), a.client, wire.OpTimeline, look)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(struct {
					wire.Record
					Timeline []json.RawMessage `json:"timeline"`
				}{t.Record(), t.Lines})
			}
			return printTimeline(t)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the head and tail of the output")
	return cmd
}

func printTimeline(t wire.Timeline) error {
	timeline, err := client.ParseLines(t.Lines)
	if err != nil {
		return err
	}
	printFacts(narrate.Facts(t))
	if end := t.Execution.Finished; end != nil {
		for _, d := range end.Denials {
			fmt.Printf("\n%s\n", terminal.Text(d.String()))
		}
	}
	fmt.Println()
	rows := [][]string{{"SEQ", "TIME", "EVENT", "ACTOR", "DETAIL"}}
	for _, e := range timeline {
		rows = append(rows, []string{fmt.Sprint(e.Seq), e.Time.Local().Format("2006-01-02 15:04:05.000"), narrate.Verb(e), e.Actor, narrate.DetailIn(t.View, e)})
	}
	return printTable(rows)
}

// printFacts cuts nothing, since a person may be about to approve what it says.
func printFacts(facts []narrate.Fact) {
	for _, fact := range facts {
		label := fact.Label
		for _, line := range fact.Lines {
			printf("%-12s%s\n", label, line)
			label = ""
		}
	}
}
