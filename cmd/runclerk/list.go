package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

func (a *app) list() *cobra.Command {
	var asJSON bool
	var stored storedFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tasks that agents may run",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			listing, err := a.client.List(cmd.Context(), stored.apply(a.source()))
			if err != nil {
				return err
			}
			for _, problem := range listing.Problems {
				say("%s", problem)
			}
			if listing.Waiting != "" {
				say("%s", listing.Waiting)
			} else if !listing.Trusted {
				say("nothing can run until you run: %s", listing.TrustCommand(a.source()))
			}
			if asJSON {
				return printJSON(struct {
					Recipes  []wire.ListedTask `json:"recipes"`
					Trusted  bool              `json:"trusted"`
					Waiting  string            `json:"waiting,omitempty"`
					Problems []string          `json:"problems,omitempty"`
				}{listing.Tasks, listing.Trusted, listing.Waiting, listing.Problems})
			}
			if len(listing.Tasks) == 0 && listing.ExecOpen {
				say("there are no tasks, but shell commands are open: runclerk exec -c COMMAND")
				return nil
			}
			if len(listing.Tasks) == 0 {
				say("%s", wire.NoOpenTasks+wire.OrSetup)
				return nil
			}
			rows := [][]string{{"TASK", "RUNNER", "DESCRIPTION"}}
			for _, t := range listing.Tasks {
				description := firstLine(t.Description)
				if t.NeedsReview {
					description = strings.TrimSpace("(waits for a review) " + description)
				}
				rows = append(rows, []string{narrate.Signature(t), t.Runner, description})
			}
			return printTable(rows)
		},
	}
	stored.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
