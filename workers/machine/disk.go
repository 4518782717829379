package machine

import (
	"context"
	"errors"
	"time"

	"github.com/runclerk/runclerk/events/panics"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// diskInterval is how often the free space is looked at while a task runs on the server's own worker.
const diskInterval = 100 * time.Millisecond

var errOutgrown = errors.New("its checkout and home took more than their share of the disk that holds the server's log, " +
	"so it was stopped and both were deleted: write less, or run it on a worker on another machine")

// withinDiskShare runs a task. On the server's own worker it stops one that is filling the disk,
// and deletes what that has written.
func (x *execution) withinDiskShare(ctx context.Context, run func(context.Context) error) error {
	if x.checkout == nil || !x.checkouts.OnServer {
		return run(ctx)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	outgrown := false
	var watching panics.WaitGroup
	watching.Go(func() {
		defer stop(sandbox.ErrKill)
		for !outgrown && ctx.Err() == nil {
			select {
			case <-ctx.Done(): // A short task is measured too, once it is over.
			case <-time.After(diskInterval):
			}
			outgrown = x.checkouts.Outgrown(x.checkout, x.home)
		}
	})
	err := func() error {
		defer watching.Wait()
		defer stop(nil)
		return run(ctx)
	}()
	if !outgrown {
		return err
	}
	x.checkouts.Discard(x.checkout)
	x.checkout = nil
	return errors.Join(errOutgrown, workspace.Remove(x.home))
}
