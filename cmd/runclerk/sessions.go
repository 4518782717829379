package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) sessions() *cobra.Command {
	var list wire.ListSessions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "List the agents' sessions, the last active first",
		Long: "List the agents' sessions, the last active first. `runclerk history --session ID` lists what one has run.\n\n" +
			"A command that names no session is one of its own. Only the newest three of those are listed.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if list.Limit < 1 || list.Limit > wire.MaxPage {
				return fmt.Errorf("--limit must be from 1 to %d", wire.MaxPage)
			}
			sessions, err := client.Call(cmd.Context(), a.client, wire.OpSessions, list)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printSessionLines(sessions)
			case len(sessions) == 0:
				say("nothing has run yet, so there are no sessions")
				return nil
			}
			return printTable(sessionTable(sessions, a.client.Team()))
		},
	}
	cmd.Flags().IntVarP(&list.Limit, "limit", "n", 50, "list the last `N`, and any others that are live")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	cmd.AddCommand(a.endSession())
	return cmd
}

func (a *app) endSession() *cobra.Command {
	return &cobra.Command{
		Use:   "end ID",
		Short: "End a session: cancel its commands, and stop what they left running",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sessions, err := client.Call(cmd.Context(), a.client, wire.OpEndSession, wire.EndSession{ID: args[0]})
			for _, s := range sessions {
				if s.Live {
					say("ended the session %s in %s", s.ID, s.Dir)
				} else {
					say("the session %s in %s had ended already", s.ID, s.Dir)
				}
			}
			return err
		},
	}
}

func printSessionLines(sessions []wire.Session) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	for _, s := range sessions {
		if err := encoder.Encode(s); err != nil {
			return err
		}
	}
	return nil
}

func sessionTable(sessions []wire.Session, withActor bool) [][]string {
	table := [][]string{{"ID", "STATE", "FIRST", "LAST", "COMMANDS", "FAILED", "CLIENT", "WORKTREE"}}
	if withActor {
		table[0] = append(table[0], "ACTOR")
	}
	for _, s := range sessions {
		id, state := s.ID, "ended"
		if s.Single {
			id = id[len(id)-shortID:]
		}
		if s.Live {
			state = "live"
		}
		row := []string{id, state, narrate.Time(s.First), narrate.Time(s.Last), fmt.Sprint(s.Commands), fmt.Sprint(s.Failures), s.Client, s.Dir}
		if withActor {
			row = append(row, s.Actor)
		}
		table = append(table, row)
	}
	return table
}
