// Command runclerk runs a project's justfile recipes and mise tasks for AI agents: sandboxed,
// durable and recorded. This package reads flags and signals, asks questions and prints, with a
// file for each command. Whatever else a command does belongs to the package that it calls.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/workers/sandbox"
)

func main() {
	sandbox.Main()
	a := newApp()
	err := a.root().ExecuteContext(context.Background())
	a.close()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if exit.err != nil {
		say("%v", exit.err)
	}
	os.Exit(exit.code)
}

// An exitError ends the program with a particular code. It may have no message.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.err) }

// say writes a message to stderr. Data goes to stdout.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "runclerk: "+terminal.Text(fmt.Sprintf(format, args...)))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "runclerk",
		Short: "Run a project's just recipes and mise tasks for AI agents: sandboxed, durable and recorded",
		Long: "runclerk runs a project's justfile recipes and mise tasks for AI agents: sandboxed, durable and recorded.\n\n" +
			"Point your MCP client at `runclerk mcp`, and run `runclerk trust` in the project.",
		Version:       a.build.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVarP(&a.cd, "cd", "C", "", "act on the project in this `DIR`")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Set up", []*cobra.Command{a.setup(), a.mcp(), a.trust(), a.untrust(), a.init(), a.secret(), a.doctor()}},
		{"Run", []*cobra.Command{a.list(), a.run(), a.exec(), a.install(), a.cancel(), a.approve(), a.reject(), a.rerun()}},
		{"Look back", []*cobra.Command{a.history(), a.sessions(), a.show(), a.logs(), a.replay(), a.audit(), a.console()}},
		{"Team", []*cobra.Command{a.serve(), a.worker(), a.token(), a.login(), a.logout(), a.push(), a.takeName(), a.snapshots()}},
		{"Maintain", []*cobra.Command{a.status(), a.stop(), a.cache(), a.backup(), a.restore(), a.version(), a.daemon(), a.route()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	a.addManPages(root)
	return root
}

// takes checks the number of arguments, and shows the usage line if that is wrong. A negative most is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
