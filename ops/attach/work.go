package attach

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// Work submits something that takes no input, follows it to its end, and returns the exit code. An interrupt cancels it.
// With detach it only prints the execution's id.
func (c Caller) Work(ctx context.Context, detach bool, submit func() (wire.View, error)) int {
	// From here on an interrupt must not leave a task running that nobody knows of.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	ids := make(chan string, 1)
	go c.cancelOnInterrupt(ctx, interrupts, ids)

	view, err := submit()
	if err != nil {
		return c.fail(err)
	}
	x := view.Execution
	ids <- x.ID
	c.announce(view)
	if detach {
		fmt.Fprintln(c.Stdout, x.ID)
		return 0
	}
	for _, id := range x.Requested.Needs {
		if err := c.followInstall(ctx, id); err != nil {
			return c.fail(fmt.Errorf("following execution %s: %w", id, err))
		}
	}
	if err := c.Follow(ctx, x.ID, [2]*os.File{c.Stdout, c.Stderr}); err != nil {
		return c.fail(fmt.Errorf("following execution %s: %w", x.ID, err))
	}
	if view, err = c.Client.Look(ctx, wire.Look{ID: x.ID}); err != nil {
		return c.fail(err)
	}
	signal.Stop(interrupts) // There is nothing left to cancel.
	return cmp.Or(c.Settle(ctx, view), c.conclude(view.Execution))
}

// followInstall shows an install that a task waits for, unless an earlier one has failed and ended it.
func (c Caller) followInstall(ctx context.Context, id string) error {
	view, err := c.Client.Look(ctx, wire.Look{ID: id})
	if err != nil || view.Execution.Status.Final() && view.Execution.Started == nil {
		return err
	}
	c.say("installing %s first, as execution %s", view.Record().Tool, id)
	return c.Follow(ctx, id, [2]*os.File{c.Stderr, c.Stderr})
}

func (c Caller) cancelOnInterrupt(ctx context.Context, interrupts <-chan os.Signal, ids <-chan string) {
	<-interrupts
	c.say("cancelling; interrupt again to leave without waiting")
	go func() {
		if _, err := client.Call(ctx, c.Client, wire.OpCancel, wire.Look{ID: <-ids}); err != nil {
			c.say("%v", err)
		}
	}()
	<-interrupts
	os.Exit(ExitInterrupted)
}
