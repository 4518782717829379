package sandbox

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// deadlineInterval is the longest that a helper goes without looking at a deadline.
const deadlineInterval = 100 * time.Millisecond

// A Deadline is a time at which the helpers kill the commands that were given it. The kernel keeps
// it, so it passes even while this process is paused, or the machine sleeps.
//
// It is a timerfd that the helpers poll and nobody reads: readable from when it passes until it is set again.
type Deadline struct{ timer *os.File }

// NewDeadline returns a deadline that is not set yet.
func NewDeadline() (*Deadline, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Deadline{os.NewFile(uintptr(fd), "deadline")}, nil
}

// Set moves the deadline to the given time from now.
func (d *Deadline) Set(after time.Duration) error {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(after.Nanoseconds(), 1))} // Zero would unset it.
	return os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(d.fd(), 0, &spec, nil))
}

func (d *Deadline) fd() int { return int(d.timer.Fd()) }

// deadlinePassed reports whether the current command's deadline, if it has one, has passed.
func (s *server) deadlinePassed() bool {
	if s.deadline < 0 {
		return false
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.deadline), Events: unix.POLLIN}}, 0) // After an error it is asked again.
	return ready > 0
}
