package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/attach"
)

func (a *app) exec() *cobra.Command {
	var flags workFlags
	var timeout time.Duration
	var text string
	cmd := &cobra.Command{
		Use:   "exec [--detach] {-c COMMAND | -- PROGRAM [ARG...]}",
		Short: "Run a shell command in the sandbox, under the grants of [exec]",
		Long: "Run a shell command in the sandbox, under the grants of [exec].\n\n" +
			"With -c it is bash's to read; otherwise exactly PROGRAM runs, with those arguments. It starts in your\n" +
			"folder, gets a piped stdin and your signals, and ends if this process does. The exit code is its own, or\n" +
			"128 plus a signal's number, or else as for run.",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("command") == (len(args) > 0) {
				return exitError{exitNotRun, fmt.Errorf("usage: %s", cmd.UseLine())}
			}
			if len(args) > 0 {
				text = attach.CommandFor(args)
			}
			exec := wire.Exec{Submission: a.submission(flags), Command: []byte(text), Cwd: a.path(""), TimeoutMS: timeout.Milliseconds()}
			if flags.detach {
				return exitWith(a.caller().Detach(cmd.Context(), exec))
			}
			return exitWith(a.caller().Shell(cmd.Context(), exec))
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVarP(&text, "command", "c", "", "run this `COMMAND` with bash")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "kill the command after this long; it cannot exceed the project's own setting")
	flags.addTo(cmd)
	return cmd
}
