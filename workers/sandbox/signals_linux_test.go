package sandbox

import (
	"syscall"
	"testing"
)

// A trigger is a writer that calls itself for each write.
type trigger func()

func (t trigger) Write(p []byte) (int, error) {
	t()
	return len(p), nil
}

func TestSignalsReachTheProcessGroup(t *testing.T) {
	atLevels(t, func(w *world) {
		signals := make(chan syscall.Signal, 1)
		c := w.command(`trap : USR1; sh -c 'trap "exit 7" USR1; echo ready; while :; do sleep 0.05; done'`)
		c.Signals, c.Stdout = signals, trigger(func() { signals <- syscall.SIGUSR1 })
		result, err := w.pool.Run(w.Context(), w.view, c)
		if err != nil || result.ExitCode != 7 {
			w.Errorf("got %+v, %v", result, err)
		}
	}, full, landlock, off)
}
