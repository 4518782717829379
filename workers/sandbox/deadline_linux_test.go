package sandbox

import (
	"errors"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
)

// settingWriter moves a deadline to now once the command has written something.
type settingWriter struct{ *Deadline }

func (w settingWriter) Write(p []byte) (int, error) { return len(p), w.Set(0) }

func TestTheHelperKillsACommandAtItsDeadline(t *testing.T) {
	atLevels(t, func(w *world) {
		deadline, err := NewDeadline()
		w.must(err)
		c := w.command("trap '' TERM; echo begun; sleep 600")
		c.Deadline, c.Stdout = deadline, settingWriter{deadline}
		if _, err := w.pool.Run(w.Context(), w.view, c); !errors.Is(err, ErrDeadline) {
			w.Fatalf("got %v", err)
		}
		w.inside("sleep 0.2") // A command with no deadline is not affected.

		w.must(deadline.Set(time.Hour))
		c = w.command("sleep 0.2; ! ls -l /proc/$$/fd | grep timerfd")
		c.Deadline = deadline
		if result, err := w.pool.Run(w.Context(), w.view, c); err != nil || result.ExitCode != 0 {
			w.Errorf("with the deadline moved on, and out of the task's reach: %+v, %v", result, err)
		}
	}, events.SandboxFull, events.SandboxLandlock, events.SandboxOff)
}
