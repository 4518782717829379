package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) token() *cobra.Command {
	revoke := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token, cut its connections, and reject what it asked for that has not started",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := client.Call(cmd.Context(), a.client, wire.OpRevokeToken, args[0])
			if err == nil {
				say("revoked %s", args[0])
			}
			return err
		},
	}
	return group("token", "Manage a team server's tokens", a.tokenCreate(), a.tokenList(), revoke)
}

func (a *app) tokenCreate() *cobra.Command {
	var t wire.Identity
	var ttl string
	cmd := &cobra.Command{
		Use:   "create NAME --role agent|reviewer|worker|admin",
		Short: "Make a token and print it; the server keeps only its hash",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			lifetime, ok := parseSpan(ttl)
			if !ok && ttl != "never" {
				return fmt.Errorf("--ttl must be like 12h, 90d or never, and is %q", ttl)
			}
			t.Name = args[0]
			if lifetime > 0 {
				t.Expires = time.Now().Add(lifetime).UTC().Truncate(time.Millisecond)
			}
			secret, id, err := a.client.CreateToken(cmd.Context(), t)
			if err == nil {
				fmt.Println(secret)
				say("made the %s token %s, which expires %s; it cannot be shown again", id.Role, id.Name, expiry(id))
			}
			return err
		},
	}
	cmd.Flags().StringVar((*string)(&t.Role), "role", string(events.Agent), "the `ROLE`: agent, reviewer, worker or admin")
	cmd.Flags().StringSliceVar(&t.Projects, "project", nil, "make it good only for the project of this `NAME`; may be repeated")
	cmd.Flags().StringVar(&ttl, "ttl", "90d", "how long it lasts: a `DURATION` such as 12h or 90d, or never")
	return cmd
}

// parseSpan reads a length of time above zero, which may be in days.
func parseSpan(text string) (time.Duration, bool) {
	days, inDays := strings.CutSuffix(text, "d")
	if inDays {
		text = days + "h"
	}
	span, err := time.ParseDuration(text)
	if inDays {
		span = 24 * min(span, 100*365*time.Hour)
	}
	return span, err == nil && span > 0
}

func expiry(id wire.Identity) string {
	if id.Expires.IsZero() {
		return "never"
	}
	return narrate.Time(id.Expires)
}

func (a *app) tokenList() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tokens that are not revoked",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			tokens, err := client.Call(cmd.Context(), a.client, wire.OpTokens, wire.None{})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(tokens)
			}
			rows := [][]string{{"NAME", "ROLE", "PROJECTS", "EXPIRES"}}
			for _, t := range tokens {
				rows = append(rows, []string{t.Name, string(t.Role), cmp.Or(strings.Join(t.Projects, ", "), "all"), expiry(t)})
			}
			return printTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
