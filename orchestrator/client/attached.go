package client

import (
	"context"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

// Attach submits a shell command for which this process waits. Until that is over, the process must keep calling [Client.Attend].
func (c *Client) Attach(ctx context.Context, exec wire.Exec) (wire.Opening, error) {
	return submitExec(ctx, c, wire.OpAttach, exec)
}

// Attend looks at an attached command, and so shows that its caller is still there.
func (c *Client) Attend(ctx context.Context, look wire.Look) (wire.View, error) {
	return calling(c, wire.OpAttend)(ctx, look)
}

// OutputFrom is [Client.Output] for an attached command: it begins with what the opening has, and follows the rest.
func (c *Client) OutputFrom(ctx context.Context, opening wire.Opening, emit func(frame.Chunk) error) error {
	read := wire.ReadFrames{ID: opening.View.Execution.ID, WaitMS: wire.MaxWait.Milliseconds()}
	return c.readFrames(ctx, read, func() (wire.Messages, error) { return opening.Output, nil }, emit, nil)
}

// Feed returns once a command has taken a piece of its stdin, or has ended without it.
func (c *Client) Feed(ctx context.Context, feed wire.Feed) (taken bool, err error) {
	for {
		fed, err := calling(c, wire.OpFeed)(ctx, feed)
		if err != nil || fed != wire.FedLater {
			return err == nil && fed == wire.FedTaken, err
		}
	}
}

// Signal passes on a signal, and reports whether the command was there to get it.
func (c *Client) Signal(ctx context.Context, signal wire.Signal) (bool, error) {
	return calling(c, wire.OpSignal)(ctx, signal)
}
