package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// The exit codes that are not a task's own, as timeout(1) and shells have them.
const (
	exitTimedOut    = 124
	exitNotRun      = 125
	exitInterrupted = 130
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

// work submits a command and follows its execution to the end.
func (a *app) work(ctx context.Context, flags workFlags, submit func(context.Context, wire.Submission) (wire.View, error)) error {
	// From here on an interrupt must not leave a task running that nobody knows of.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	ids := make(chan string, 1)
	go a.cancelOnInterrupt(ctx, interrupts, ids)

	view, err := submit(ctx, wire.Submission{Key: flags.key, Client: "cli", Session: os.Getenv("RUNCLERK_SESSION"), Source: a.source()})
	if err != nil {
		return exitError{exitNotRun, err}
	}
	x := view.Execution
	ids <- x.ID
	if x.Status == events.AwaitingApproval {
		say("%s, so it waits for: runclerk approve %s", x.Requested.Approval.Reason, x.ID)
		if view.ReviewURL != "" {
			say("a reviewer can also open %s", view.ReviewURL)
		}
	}
	if flags.detach {
		fmt.Println(x.ID)
		return nil
	}
	for _, id := range x.Requested.Needs {
		if err := a.followInstall(ctx, id); err != nil {
			return exitError{exitNotRun, fmt.Errorf("following execution %s: %w", id, err)}
		}
	}
	if err := a.follow(ctx, x.ID, [2]*os.File{os.Stdout, os.Stderr}); err != nil {
		return exitError{exitNotRun, fmt.Errorf("following execution %s: %w", x.ID, err)}
	}
	if view, err = a.client.Look(ctx, wire.Look{ID: x.ID}); err != nil {
		return exitError{exitNotRun, err}
	}
	signal.Stop(interrupts) // There is nothing left to cancel.
	settleErr := a.settle(ctx, view)
	err = conclude(view.Execution)
	if err != nil && settleErr != nil {
		say("%v", err)
	}
	return cmp.Or(settleErr, err)
}

// followInstall shows an install that a task waits for, unless an earlier one has failed and ended it.
func (a *app) followInstall(ctx context.Context, id string) error {
	view, err := a.client.Look(ctx, wire.Look{ID: id})
	if err != nil || view.Execution.Status.Final() && view.Execution.Started == nil {
		return err
	}
	say("installing %s first, as execution %s", view.Record().Tool, id)
	return a.follow(ctx, id, [2]*os.File{os.Stderr, os.Stderr})
}

// settle brings back what a remote task changed, and says how its run differed from a local one.
// An interrupt lets it clean up before the process ends.
func (a *app) settle(ctx context.Context, view wire.View) error {
	if !view.Execution.Requested.Remote() {
		return nil
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second one ends it at once.
	err := a.client.Settle(ctx, &view)
	for _, note := range view.Record().Notes {
		say("%s", note)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return exitError{exitInterrupted, err}
	}
	return exitError{exitNotRun, err}
}

func (a *app) cancelOnInterrupt(ctx context.Context, interrupts <-chan os.Signal, ids <-chan string) {
	<-interrupts
	say("cancelling; interrupt again to leave without waiting")
	go func() {
		if _, err := client.Call(ctx, a.client, wire.OpCancel, wire.Look{ID: <-ids}); err != nil {
			say("%v", err)
		}
	}()
	<-interrupts
	os.Exit(exitInterrupted)
}

// follow copies an execution's output until it is over. A nil file leaves that stream out.
func (a *app) follow(ctx context.Context, id string, streams [2]*os.File) error {
	var said string
	denials := 0
	return a.client.Output(ctx, id, true, copyTo(streams), func() {
		view, err := a.client.Look(ctx, wire.Look{ID: id})
		if err == nil && view.Waiting != "" && view.Waiting != said {
			said = view.Waiting
			say("%s: %s", view.Execution.Status, said)
		}
		for ; denials < len(view.Denials); denials++ {
			say("still running, but the sandbox has refused it %s", view.Denials[denials].Target)
		}
	})
}

func copyTo(streams [2]*os.File) func(frame.Chunk) error {
	return func(chunk frame.Chunk) (err error) {
		if file := streams[chunk.Stream]; file != nil {
			_, err = file.Write(chunk.Data)
		}
		return err
	}
}

// conclude says what the output did not, and returns the exit code as an error.
func conclude(x events.Execution) error {
	end := x.Finished
	noteDropped(end)
	for _, d := range end.Denials {
		say("%s", d)
	}
	if end.Installed != nil {
		fmt.Println(end.Installed.Path)
		say("installed %s@%s", x.Requested.Task, end.Installed.Version)
	}
	code := exitNotRun
	switch end.Status {
	case events.Succeeded:
		if end.Reason != "" && !end.ChangesLost { // settle reports lost changes.
			say("%s", end.Reason)
		}
		return nil
	case events.Failed:
		if end.ExitCode != nil {
			code = *end.ExitCode
		}
	case events.TimedOut:
		code = exitTimedOut
	case events.Cancelled:
		code = exitInterrupted
	}
	return exitError{code, fmt.Errorf("%s %s (id %s)", x.Requested.Task, narrate.Outcome(end), x.ID)}
}

func noteDropped(end *events.Finished) {
	for stream, s := range []events.Stream{end.Stdout, end.Stderr} {
		if s.Dropped > 0 {
			say("the output limit dropped %s of %s, at byte %d", narrate.Count(s.Dropped, "byte"), frame.StreamName(stream), s.DroppedAt)
		}
	}
}
