package workers

import (
	"bytes"
	"context"
	"io"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/machine"
)

// An attachment carries what the caller of a running command sends it.
type attachment struct {
	machine.Caller
	over chan struct{} // closed once the command has ended

	// turn is held while a feed is taken. It guards the two fields below it.
	turn  chan struct{}
	taken int64
	ended bool
	// pieces holds one piece of stdin ahead of the command, so a caller that outruns it is made to wait.
	pieces chan []byte
	unread []byte // the rest of the piece that is being read

	serial int // of the last signal; the worker's lock guards it
}

// pendingSignals is how many signals may wait for a process that is not there yet. The system too merges a flood of them.
const pendingSignals = 16

func newAttachment() *attachment {
	a := &attachment{over: make(chan struct{}), turn: make(chan struct{}, 1), pieces: make(chan []byte, 1)}
	a.Stdin, a.Signals = a, make(chan syscall.Signal, pendingSignals)
	return a
}

// Read gives the command its stdin. That ends early only when the command has, so input that was cut off never seems whole.
func (a *attachment) Read(p []byte) (int, error) {
	for len(a.unread) == 0 {
		var open bool
		select {
		case a.unread, open = <-a.pieces:
		case <-a.over:
		}
		if !open {
			return 0, io.EOF
		}
	}
	n := copy(p, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}

// feed takes a piece of stdin unless it has it already. It waits for room until ctx ends.
func (a *attachment) feed(ctx context.Context, feed wire.Feed) (wire.Fed, error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return wire.FedLater, nil
	}
	end := feed.Offset + int64(len(feed.Data))
	switch {
	case end == a.taken: // Its data is here already, if it has any.
	case feed.Offset >= 0 && end < a.taken:
		return wire.FedTaken, nil
	case feed.Offset != a.taken || a.ended:
		return "", wire.Errorf(wire.Conflict, "the input does not continue that of execution %s", feed.ID)
	default:
		select {
		case a.pieces <- bytes.Clone(feed.Data):
			a.taken = end
		case <-a.over:
			return wire.FedOver, nil
		case <-ctx.Done():
			return wire.FedLater, nil
		}
	}
	if feed.End && !a.ended {
		a.ended = true
		close(a.pieces)
	}
	return wire.FedTaken, nil
}

// signal acts on a signal unless it has done so already.
func (a *attachment) signal(signal wire.Signal) error {
	if signal.Serial <= a.serial {
		return nil
	}
	a.serial = signal.Serial
	switch signal.Name {
	case wire.StdoutClosed:
		a.Closed[frame.Stdout].Store(true)
	case wire.StderrClosed:
		a.Closed[frame.Stderr].Store(true)
	case wire.SignalInterrupt:
		a.send(syscall.SIGINT)
	case wire.SignalTerminate:
		a.send(syscall.SIGTERM)
	case wire.SignalHangUp:
		a.send(syscall.SIGHUP)
	case wire.SignalQuit:
		a.send(syscall.SIGQUIT)
	default:
		return wire.Errorf(wire.InvalidRequest, "%.40q is not a signal that a caller can pass on", signal.Name)
	}
	return nil
}

func (a *attachment) send(signal syscall.Signal) {
	select {
	case a.Signals <- signal:
	default:
	}
}

// serveCaller answers what the orchestrator passes on from a caller.
func (w *Worker) serveCaller(ctx context.Context, msg *nats.Msg) {
	switch _, op := wire.Split(msg.Subject); op {
	case string(wire.OpFeed):
		go answer(ctx, wire.OpFeed, msg, w.feed)
	case string(wire.OpSignal):
		go answer(ctx, wire.OpSignal, msg, w.signal)
	}
}

// feedWait is how long a feed waits for the command to read, before its caller is told to send it again.
const feedWait = 5 * time.Second

func (w *Worker) feed(ctx context.Context, feed wire.Feed) (wire.Fed, error) {
	w.mu.Lock()
	a, err := w.attachmentOf(feed.ID)
	w.mu.Unlock()
	if a == nil {
		return wire.FedOver, err
	}
	ctx, cancel := context.WithTimeout(ctx, feedWait)
	defer cancel()
	return a.feed(ctx, feed)
}

func (w *Worker) signal(_ context.Context, signal wire.Signal) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a, err := w.attachmentOf(signal.ID)
	if a == nil {
		return false, err
	}
	return true, a.signal(signal)
}

// attachmentOf returns nil for a command that is over. The caller holds the lock.
func (w *Worker) attachmentOf(id string) (*attachment, error) {
	if job := w.running[id]; job != nil {
		return job.attachment, nil
	}
	if w.seen.Contains(id) {
		return nil, nil
	}
	return nil, wire.Errorf(wire.Unavailable, "execution %s has not reached its worker yet", id)
}
