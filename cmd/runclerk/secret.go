package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/secret"
)

func (a *app) secret() *cobra.Command {
	var asJSON bool
	var name string
	// A value goes straight into this machine's store, and never to the daemon.
	with := func(do func(store secret.Store, project string, args []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			project, err := a.secretsOwner(cmd.Context(), name)
			if err != nil {
				return err
			}
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			return do(secret.Store(dir.Path(datadir.Secrets)), project, args)
		}
	}
	set := &cobra.Command{
		Use:   "set NAME",
		Short: "Set a secret for this project; the value is read from stdin, never from an argument",
		Args:  takes(1, 1),
		RunE: with(func(store secret.Store, project string, args []string) error {
			value, err := a.readSecret()
			if err == nil {
				err = store.Set(project, args[0], value)
			}
			if err == nil {
				say("set %s for %s; a task gets it if runclerk.toml names it under that task's secrets", args[0], project)
			}
			return err
		}),
	}
	list := &cobra.Command{
		Use:   "list",
		Short: "List the names of this project's secrets",
		Args:  takes(0, 0),
		RunE: with(func(store secret.Store, project string, _ []string) error {
			names, err := store.Names(project)
			if err == nil && asJSON {
				return printJSON(append([]string{}, names...))
			}
			for _, name := range names {
				fmt.Println(name)
			}
			return err
		}),
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	remove := &cobra.Command{
		Use:   "remove NAME",
		Short: "Delete one of this project's secrets",
		Args:  takes(1, 1),
		RunE:  with(func(store secret.Store, project string, args []string) error { return store.Remove(project, args[0]) }),
	}
	cmd := group("secret", "Manage the secrets that approved tasks are given", set, list, remove)
	cmd.PersistentFlags().StringVar(&name, "project", "", "on a team's worker: the project of this `NAME`")
	return cmd
}

// secretsOwner returns the project whose secrets are meant.
func (a *app) secretsOwner(ctx context.Context, name string) (string, error) {
	if name != "" {
		return name, wire.CheckProjectName(name)
	}
	if a.client.Team() {
		return "", errors.New("a team's secrets are held by its workers and never sent: on each worker's machine, run this with --project NAME")
	}
	project, err := client.Call(ctx, a.client, wire.OpProject, a.source())
	return project.Project, err
}

func (a *app) readSecret() (string, error) {
	if terminal.Is(os.Stdin) {
		fmt.Fprint(os.Stderr, "Value (not shown): ")
		defer fmt.Fprintln(os.Stderr)
		value, err := term.ReadPassword(int(os.Stdin.Fd()))
		return string(value), err
	}
	value, err := io.ReadAll(io.LimitReader(a.stdin, secret.MaxBytes+3))
	if err != nil {
		return "", err
	}
	value, err = textfile.Decode(value)
	return strings.TrimSuffix(strings.TrimSuffix(string(value), "\n"), "\r"), err
}
