package sandbox

import (
	"errors"
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A family finds one command's processes among all those below its helper. Orphans become the helper's children.
type family interface {
	// start starts the main process, as [syscall.ForkExec] does.
	start(argv []string, umask fs.FileMode, attr *syscall.ProcAttr) (pid int, err error)
	processes() []process
	// signal reports whether there was any process to send it to.
	signal(unix.Signal) bool
	// reap passes on the processes that have ended, and reports whether any is left.
	reap(collected func(exit)) (alive bool)
	// kill returns when no process is left.
	kill(collected func(exit))
	// lasts is told, now and then, that the command is still running.
	lasts()
	// mayLinger reports whether its processes may outlive the main one.
	mayLinger() bool
}

// forkExec starts a process with a umask. Threads may share theirs, so no two may call it at once.
func forkExec(argv []string, umask fs.FileMode, attr *syscall.ProcAttr) (int, error) {
	former := unix.Umask(int(umask.Perm()))
	defer unix.Umask(former)
	return syscall.ForkExec(argv[0], argv, attr)
}

// An exit is what is known of a process that has been reaped.
type exit struct {
	pid    int
	status unix.WaitStatus
	usage  unix.Rusage
}

// reapChildren collects the helper's ended children, and reports whether any child is left.
func reapChildren(flags int, collected func(exit)) bool {
	for {
		var e exit
		var err error
		e.pid, err = unix.Wait4(-1, &e.status, flags|unix.WALL, &e.usage)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || e.pid == 0:
			return err == nil
		default:
			collected(e)
		}
	}
}

// An onlyChild is the [family] of a command that has its helper to itself. It has ended exactly when the helper has no child.
type onlyChild struct {
	isolated bool // the helper is PID 1, and every other process is the command's
}

func (onlyChild) start(argv []string, umask fs.FileMode, attr *syscall.ProcAttr) (int, error) {
	return forkExec(argv, umask, attr)
}

func (onlyChild) processes() []process           { return descendants() }
func (onlyChild) reap(collected func(exit)) bool { return reapChildren(unix.WNOHANG, collected) }
func (onlyChild) lasts()                         {}
func (onlyChild) mayLinger() bool                { return false }

func (o onlyChild) signal(signal unix.Signal) bool {
	if o.isolated {
		return unix.Kill(-1, signal) == nil
	}
	return signalEach(descendants(), signal)
}

func (o onlyChild) kill(collected func(exit)) {
	flags := unix.WNOHANG // A process may fork after we have listed it.
	if o.isolated {
		flags = 0
	}
	for o.signal(unix.SIGKILL); reapChildren(flags, collected); o.signal(unix.SIGKILL) {
		time.Sleep(time.Millisecond)
	}
}

// signalEach reports whether there was any process.
func signalEach(processes []process, signal unix.Signal) bool {
	for _, p := range processes {
		_ = unix.Kill(p.PID, signal) // It may have ended.
	}
	return len(processes) > 0
}

// A sibling is the [family] of a command in a session.
type sibling struct {
	*commons
	id commandID
}

func (s *sibling) start(argv []string, umask fs.FileMode, attr *syscall.ProcAttr) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := mark(s.id); err != nil {
		return 0, err
	}
	pid, err := forkExec(argv, umask, attr)
	if err == nil {
		s.running[s.id], s.quiet = &mainProcess{pid: pid}, false
	}
	return pid, err
}

func (s *sibling) processes() []process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byCommand()[s.id]
}

func (s *sibling) signal(signal unix.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if signal == unix.SIGKILL {
		return s.killCommand(s.id)
	}
	return signalEach(s.byCommand()[s.id], signal)
}

// reap passes on only the main process. The others that it has waited for are counted in its usage.
func (s *sibling) reap(collected func(exit)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	anyLeft, main := s.reapAll(), s.running[s.id]
	if main.exit != nil {
		collected(*main.exit)
		main.exit = nil
	}
	return main.pid != 0 || anyLeft && len(s.byCommand()[s.id]) > 0
}

func (s *sibling) kill(collected func(exit)) {
	for s.signal(unix.SIGKILL); s.reap(collected); s.signal(unix.SIGKILL) {
		time.Sleep(time.Millisecond)
	}
}

func (s *sibling) lasts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watch()
}

func (s *sibling) mayLinger() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lingering) < MaxLingering
}

// Every process in a session carries the id of the command that started it, through fork, exec and setsid. It is kept
// in the soft limit on file locks, which Linux stopped using in version 2.4. A process that changes it gains nothing:
// it counts as part of another command, or as left in the background, and is held to the limits either way.
const firstMark = 1 << 30

// mark gives a command's id to the processes that the helper starts from now on.
func mark(id commandID) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return err
	}
	limit.Cur = firstMark + uint64(id)
	if unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) != nil {
		return errors.New("sessions need the limit on file locks (ulimit -x) to be unlimited: restart runclerk's daemon without that limit")
	}
	return nil
}

// markOf returns the id that a process or thread carries. It is no command's if there is no such process.
func markOf(pid int) commandID {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return commandID(limit.Cur - firstMark)
}
