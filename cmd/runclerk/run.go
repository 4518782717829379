package main

import (
	"context"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/attach"
	"github.com/runclerk/runclerk/ops/route"
)

const (
	exitNotRun      = attach.ExitNotRun
	exitInterrupted = attach.ExitInterrupted
)

// workFlags are those of every command that starts work.
type workFlags struct {
	detach bool
	key    string
}

func (f *workFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.detach, "detach", "d", false, "print the execution's id and return at once")
	cmd.Flags().StringVar(&f.key, "idempotency-key", "", "start nothing if this `KEY` was used before, and follow that execution")
}

func (a *app) run() *cobra.Command {
	var flags workFlags
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "run [--detach] TASK [ARG...]",
		Short: "Run a task as an agent would, with live output; Ctrl-C cancels it",
		Long: "Run a task as an agent would, with live output. Ctrl-C cancels it.\n\n" +
			"Everything after the task's name goes to the task. The exit code is the task's own, or 124 after a\n" +
			"timeout, 130 after a cancel, and 125 if it was refused, lost or could not run, or if the files\n" +
			"that it changed on a worker could not be brought back.",
		Args:                  takes(1, -1),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			words := args[1:]
			if len(words) > 0 && words[0] == "--" {
				words = words[1:]
			}
			for _, word := range args {
				if !utf8.ValidString(word) {
					return exitError{exitNotRun, fmt.Errorf("the argument %q is not UTF-8 text, so it cannot be recorded: pass it in a file", word)}
				}
			}
			return a.work(cmd.Context(), flags, func(ctx context.Context, s wire.Submission) (wire.View, error) {
				return a.client.Run(ctx, wire.Run{Submission: s, Task: args[0], Words: words, TimeoutMS: timeout.Milliseconds()})
			})
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "kill the task after this long; it cannot exceed the project's own setting")
	flags.addTo(cmd)
	return cmd
}

// caller returns this process, as one that waits for executions.
func (a *app) caller() attach.Caller {
	return attach.Caller{Client: a.client, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

func (a *app) submission(flags workFlags) wire.Submission {
	s := wire.Submission{Key: flags.key, Client: "cli", Source: a.source()}
	s.Session, s.Holder = route.CommandSession()
	if a.client.Team() { // A server cannot see this machine's processes.
		s.Holder = wire.Holder{}
	}
	return s
}

// work submits a command and follows its execution to the end.
func (a *app) work(ctx context.Context, flags workFlags, submit func(context.Context, wire.Submission) (wire.View, error)) error {
	return exitWith(a.caller().Work(ctx, flags.detach, func() (wire.View, error) { return submit(ctx, a.submission(flags)) }))
}

// exitWith returns the error that ends the program with a code, where all has been said already.
func exitWith(code int) error {
	if code == 0 {
		return nil
	}
	return exitError{code: code}
}
