package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

const (
	// A tree is first measured after one interval, so a short task never is.
	measureInterval = 25 * time.Millisecond
	// The interval grows so that measuring takes at most 1/measureShare of a core.
	measureShare = 100
	maxInterval  = time.Second
	// How often to look whether a tree has ended, once its main process has.
	drainInterval = 2 * time.Millisecond
)

// A processTree is a command's main process and all its descendants.
type processTree struct {
	family   family
	isolated bool // it starts from the thread of a room
	umask    fs.FileMode
	grace    time.Duration // see [Command.Grace]
	gauge    gauge
	tempFull func() bool // nil if there is no private temp folder
	// tempOverrun, if not nil, says when to kill the tree for a temp folder in which its writes would not fail.
	tempOverrun func() bool
	pins        *pinSet // nil at the levels that have none

	pid, pidfd   int
	exited       bool // the main process has exited, at this time and with this status
	exitedAt     time.Time
	status       unix.WaitStatus
	cpu          time.Duration
	killedBy     events.Limit
	reachedLimit events.Limit // a limit that was reached, and explains a failure
}

func (t *processTree) start(argv, env []string, dir string, stdio []int) error {
	if len(stdio) < 2 {
		return errors.New("the sandbox's helper has run out of file descriptors")
	}
	if len(stdio) == 2 {
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", os.DevNull, err)
		}
		defer closeAll(null)
		stdio = append(stdio, null)
	}
	if t.isolated {
		if err := enterFolder(cmp.Or(dir, "/")); err != nil {
			return fmt.Errorf("the folder %s does not exist or lies outside the sandbox (%w), so nothing was run: start in the project", dir, err)
		}
		dir = ""
	}
	setTimerSlack(usualSlack)
	var err error
	t.pid, err = t.family.start(argv, t.umask, &syscall.ProcAttr{
		Dir: dir, Env: env, Files: []uintptr{uintptr(stdio[2]), uintptr(stdio[0]), uintptr(stdio[1])},
		Sys: &syscall.SysProcAttr{Setsid: true, PidFD: &t.pidfd},
	})
	if err != nil {
		return fmt.Errorf("start %s: %w", argv[0], err)
	}
	return nil
}

// enterFolder refuses a link through /proc to one of the helper's descriptors, which lead outside.
func enterFolder(dir string) error {
	fd, err := lookUp(atWorkingDirectory, dir, unix.O_DIRECTORY, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	return unix.Fchdir(fd)
}

// supervise returns when no process of the tree is left, or when a session keeps those that are.
func (t *processTree) supervise(s *server) Result {
	defer closeAll(t.pidfd)
	var killAt time.Time // set once cancelled
	measureAt := time.Now().Add(measureInterval)
	alive, finished := true, false // It has finished if its main process ended by itself.
	for alive && t.killedBy == "" {
		pidfd, timeout := t.pidfd, time.Until(measureAt)
		if t.pins.reading() {
			timeout = min(timeout, t.pins.nextLook())
		}
		if s.deadline >= 0 {
			timeout = min(timeout, deadlineInterval)
		}
		if t.exited {
			pidfd, timeout = -1, drainInterval
		}
		if s.wait(pidfd, int(max(timeout, 0).Milliseconds())+1) {
			if !s.receive() {
				break
			}
			if s.request.Op == opCancel {
				killAt = time.Now().Add(gracePeriod)
				t.family.signal(unix.SIGTERM)
				t.family.signal(unix.SIGCONT)
			} else if !t.exited {
				_ = unix.Kill(-t.pid, s.request.Signal) // It fails only for a number that is no signal.
			}
		}
		alive = t.family.reap(t.collected)
		now := time.Now()
		finished = killAt.IsZero() && t.exited
		if finished && now.Sub(t.exitedAt) < t.grace {
			continue
		}
		if finished || !killAt.IsZero() && now.After(killAt) {
			break
		}
		if alive && s.deadlinePassed() {
			s.expired = true
			break
		}
		if alive && t.pins.reading() {
			t.pins.lookForProgress()
		}
		if alive && now.After(measureAt) {
			t.family.lasts()
			before := threadCPU()
			t.killedBy = t.measure()
			measureAt = now.Add(min(max(measureInterval, measureShare*(threadCPU()-before)), maxInterval))
		}
	}
	if t.exited && t.status != 0 && t.killedBy == "" {
		if alive {
			t.reachedLimit = cmp.Or(t.measure(), t.reachedLimit)
		} else if t.tempFull != nil && t.tempFull() {
			t.reachedLimit = events.LimitTemp
		}
	}
	s.lingers = alive && finished && t.family.mayLinger()
	if alive && !s.lingers {
		t.family.kill(t.collected)
	}
	return t.result(!killAt.IsZero())
}

// collected records a process of the tree that has been reaped.
func (t *processTree) collected(e exit) {
	if e.pid == t.pid && !t.exited {
		t.exited, t.exitedAt, t.status = true, time.Now(), e.status
	}
	t.cpu += time.Duration(e.usage.Utime.Nano() + e.usage.Stime.Nano())
	t.gauge.peak = max(t.gauge.peak, e.usage.Maxrss<<10)
}

func (t *processTree) result(cancelled bool) Result {
	result := resultOf(syscall.WaitStatus(t.status))
	result.Usage = events.Usage{CPUMS: t.cpu.Milliseconds(), PeakMemoryBytes: t.gauge.peak}
	if result.ExitCode != 0 {
		result.Limit = t.killedBy
		if !cancelled {
			result.Limit = cmp.Or(t.killedBy, t.reachedLimit)
		}
	}
	return result
}
