package e2e

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/runclerk/runclerk/e2e/bench/scale"
)

// drawn returns what a command wrote to a terminal on its stderr. It suspends the process that does
// the work, the daemon or else the command, for most of the time: so the job is long on any machine.
func (w *world) drawn(daemon *os.Process, args ...string) string {
	screen, tty, err := pty.Open()
	check(w.t, err)
	defer screen.Close()
	cmd := w.command(args...)
	cmd.Stderr = tty
	check(w.t, errors.Join(cmd.Start(), tty.Close()))
	var text strings.Builder
	var pauses sync.WaitGroup
	begun := make(chan struct{})
	pauses.Go(func() {
		for {
			select {
			case <-begun:
				return
			case <-time.After(5 * time.Millisecond):
			}
			_ = cmp.Or(daemon, cmd.Process).Signal(syscall.SIGSTOP) // It fails only once the command is over.
			time.Sleep(250 * time.Millisecond)
			_ = cmp.Or(daemon, cmd.Process).Signal(syscall.SIGCONT)
		}
	})
	_, _ = io.CopyN(&text, screen, 1) // A terminal ends with an error.
	close(begun)
	pauses.Wait()
	_, _ = io.Copy(&text, screen)
	if err := cmd.Wait(); err != nil {
		w.t.Fatalf("%v: %v: %s", args, err, text.String())
	}
	return text.String()
}

func TestLongJobsDrawAProgressBarOnATerminalOnly(t *testing.T) {
	w := newWorld(t, nil)
	check(t, scale.Fill(t.Context(), w.data, 2500))
	export := w.cli("audit", "export")
	if export.stderr != "" {
		t.Errorf("with no terminal: %q", export.stderr)
	}
	w.write(files{"export": export.stdout})
	daemon, err := os.FindProcess(w.status().PID)
	check(t, err)
	draws := func(label string, run func() string) {
		eventually(t, "there is a bar for "+label, func() bool { // A job can slip through between two pauses.
			text := run()
			return strings.Contains(text, label) && strings.Contains(text, "% |")
		})
	}
	draws("verifying", func() string { return w.drawn(nil, "audit", "verify", "export") })
	draws("verifying", func() string { return w.drawn(nil, "audit", "verify") })
	draws("rebuilding", func() string { return w.drawn(daemon, "audit", "rebuild") })
	draws("backing up", func() string {
		check(t, os.RemoveAll(w.path("backup")))
		return w.drawn(nil, "backup", "backup")
	})
	draws("restoring", func() string { return anotherWorld(t, nil).drawn(nil, "restore", w.path("backup")) })
}
