// Package holder names a process in a way that outlasts the reuse of its id, and waits for its end.
// A client names the process that holds its session, and the worker waits. It never signals a process.
package holder

import (
	"context"
	"errors"

	"github.com/runclerk/runclerk/events/wire"
)

// Of returns the holder that a process is, or the zero holder if there is no such process.
func Of(pid int) wire.Holder {
	started, err := startTime(pid)
	if err != nil {
		return wire.Holder{}
	}
	return wire.Holder{PID: pid, Started: started, Namespace: namespace()}
}

// Visible reports whether this process can tell when a holder ends. It cannot see into or out of a container.
func Visible(h wire.Holder) bool { return h.PID > 0 && h.Namespace == namespace() }

// Await returns nil once a [Visible] holder has ended, and an error if ctx ends first or the system refuses.
func Await(ctx context.Context, h wire.Holder) error {
	if !Visible(h) {
		return errors.New("the process is out of sight")
	}
	return await(ctx, h)
}
