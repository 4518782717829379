// Package attach follows an execution for a process that waits for it, as a shell does a child: it copies the output,
// passes on input and signals, and turns the outcome into an exit code. It holds no policy.
package attach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// The exit codes that are not an execution's own, as timeout(1) and shells have them.
const (
	ExitTimedOut    = 124
	ExitNotRun      = 125
	ExitInterrupted = 130
)

// A Caller is a process that waits for executions, with its standard files. Messages go to Stderr.
type Caller struct {
	Client                *client.Client
	Stdin, Stdout, Stderr *os.File
}

func (c Caller) say(format string, args ...any) {
	message := strings.ReplaceAll(fmt.Sprintf(format, args...), "\r\n", "\n")
	fmt.Fprintln(c.Stderr, "runclerk: "+display.Visible(message, "\n\t"))
}

// fail says what kept an execution from running or from being followed, and returns the exit code for that.
func (c Caller) fail(err error) int {
	c.say("%v", err)
	if errors.Is(err, context.Canceled) {
		return ExitInterrupted
	}
	return ExitNotRun
}

// Follow copies an execution's output until it is over. A nil file leaves that stream out.
func (c Caller) Follow(ctx context.Context, id string, streams [2]*os.File) error {
	var told news
	return c.Client.Output(ctx, id, true, CopyTo(streams), func() {
		if view, err := c.Client.Look(ctx, wire.Look{ID: id}); err == nil {
			told.tell(c, view)
		}
	})
}

// CopyTo returns a function that writes each chunk to the file of its stream. A nil file leaves that stream out.
func CopyTo(streams [2]*os.File) func(frame.Chunk) error {
	return func(chunk frame.Chunk) (err error) {
		if file := streams[chunk.Stream]; file != nil {
			_, err = file.Write(chunk.Data)
		}
		return err
	}
}

// news is what has been said about an execution that is not over.
type news struct {
	waiting string
	denials int
}

func (n *news) tell(c Caller, view wire.View) {
	if view.Waiting != "" && view.Waiting != n.waiting {
		n.waiting = view.Waiting
		c.say("%s: %s", view.Execution.Status, n.waiting)
	}
	for ; n.denials < len(view.Denials); n.denials++ {
		c.say("still running, but the sandbox has refused it %s", view.Denials[n.denials].Target)
	}
}

// announce says what a person must do about an execution that has just been admitted.
func (c Caller) announce(view wire.View) {
	x := view.Execution
	if x.Status != events.AwaitingApproval {
		return
	}
	c.say("%s, so it waits for: runclerk approve %s", x.Requested.Approval.Reason, x.ID)
	if view.ReviewURL != "" {
		c.say("a reviewer can also open %s", view.ReviewURL)
	}
}

// Settle brings back what a remote execution changed, and says the record's notes.
// It returns an exit code, which is zero if all is back. An interrupt lets it clean up before the process ends.
func (c Caller) Settle(ctx context.Context, view wire.View) int {
	if !view.Execution.Requested.Remote() {
		c.sayNotes(view)
		return 0
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second one ends it at once.
	err := c.Client.Settle(ctx, &view)
	c.sayNotes(view)
	if err == nil {
		return 0
	}
	c.say("%v", err)
	if ctx.Err() != nil {
		return ExitInterrupted
	}
	return ExitNotRun
}

func (c Caller) sayNotes(view wire.View) {
	for _, note := range view.Record().Notes {
		c.say("%s", note)
	}
}

// NoteDropped says what the output limit left out.
func (c Caller) NoteDropped(end *events.Finished) {
	for stream, s := range []events.Stream{end.Stdout, end.Stderr} {
		if s.Dropped > 0 {
			c.say("the output limit dropped %s of %s, at byte %d", narrate.Count(s.Dropped, "byte"), frame.StreamName(stream), s.DroppedAt)
		}
	}
}

// conclude says what the output did not, and returns the exit code.
func (c Caller) conclude(x events.Execution) int {
	end := x.Finished
	c.NoteDropped(end)
	for _, d := range end.Denials {
		c.say("%s", d)
	}
	if end.Installed != nil {
		fmt.Fprintln(c.Stdout, end.Installed.Path)
		c.say("installed %s@%s", x.Requested.Task, end.Installed.Version)
	}
	switch {
	case end.Status == events.Succeeded:
		if end.Reason != "" && !end.ChangesLost { // Settle reports lost changes.
			c.say("%s", end.Reason)
		}
	case x.Requested.Kind == events.KindExec && end.Status == events.Failed && end.Reason == "":
		// A shell says nothing of a command that merely fails.
	default:
		c.say("%s %s (id %s)", x.Requested.Task, narrate.Outcome(end), x.ID)
	}
	return exitCode(end)
}

func exitCode(end *events.Finished) int {
	switch {
	case end.Status == events.Succeeded:
		return 0
	case end.Status == events.Failed && end.ExitCode != nil:
		return *end.ExitCode
	case end.Status == events.TimedOut:
		return ExitTimedOut
	case end.Status == events.Cancelled:
		return ExitInterrupted
	}
	return ExitNotRun
}
