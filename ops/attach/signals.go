package attach

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// signals holds the signals that the caller has got, until they are passed on.
type signals struct {
	pending chan syscall.Signal
	arrived chan struct{} // closed at the first
	last    atomic.Int32
	immune  bool // the process was started with SIGINT ignored
	// release lets signals end the process again.
	release func()
}

func catchSignals() *signals {
	const backlog = 16
	s := &signals{pending: make(chan syscall.Signal, backlog), arrived: make(chan struct{}), immune: signal.Ignored(syscall.SIGINT)}
	caught := make(chan os.Signal, backlog)
	// With SIGPIPE caught, a write to a closed pipe fails instead of ending the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(caught, syscall.SIGHUP)
	}
	s.release = sync.OnceFunc(func() {
		signal.Stop(caught)
		close(caught)
	})
	go func() {
		for got := range caught {
			number, _ := got.(syscall.Signal)
			previous := s.last.Swap(int32(number))
			if previous == 0 {
				close(s.arrived)
			}
			s.pending <- number
		}
	}()
	return s
}

func (s *signals) caught() bool { return s.last.Load() != 0 }

// exitCode is that of a process which the last signal has ended.
func (s *signals) exitCode() int { return 128 + int(s.last.Load()) }

// dieIfInterrupted ends the process with SIGINT, if that was the last signal. A shell takes any exit code, even 130, to
// mean that the program has dealt with Ctrl-C, and would go on with its loop or script. Call it after release.
func (s *signals) dieIfInterrupted() {
	if s.immune || syscall.Signal(s.last.Load()) != syscall.SIGINT {
		return
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT) // It cannot fail.
	time.Sleep(signalPatience)                    // Another thread may be the one that gets it.
}

// passSignals tells the command what happens to its caller, in order. It returns nil once a signal has found it over.
func (j *job) passSignals(ctx context.Context, x events.Execution) error {
	for serial := 1; ; serial++ {
		var name wire.SignalName
		select {
		case <-ctx.Done():
			return ctx.Err()
		case name = <-j.closed:
		case number := <-j.signals.pending:
			name = wire.SignalName(unix.SignalName(number))
		}
		var received bool
		var err error
		switch {
		case x.Status.Final():
		case x.ID == j.id:
			received, err = j.Client.Signal(ctx, wire.Signal{ID: x.ID, Serial: serial, Name: name})
		case !name.ClosesPipe(): // An idempotency key has named an execution with another caller, or with none.
			_, err = client.Call(ctx, j.Client, wire.OpCancel, wire.Look{ID: x.ID})
			received = true
		}
		if err != nil || !received && !name.ClosesPipe() {
			return err
		}
	}
}
