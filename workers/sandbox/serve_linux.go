package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// A helper is this binary started under one of these names, with three channels as descriptors.
const (
	isolatedHelper = "runclerk-sandbox"
	plainHelper    = "runclerk-supervisor"

	commandsFD  = 3
	socketsFD   = 4
	questionsFD = 5
)

// The main thread cannot exit, so it must never be the one that a goroutine locks and confines.
func init() {
	if isHelper() {
		runtime.LockOSThread()
	}
}

func isHelper() bool {
	return len(os.Args) == 1 && (os.Args[0] == isolatedHelper || os.Args[0] == plainHelper)
}

// Main must be the first call in main and in TestMain. If this process was started as a helper,
// it serves the worker and never returns.
func Main() {
	if !isHelper() {
		return
	}
	s := &server{commands: newChannel(commandsFD), sockets: newChannel(socketsFD), questions: &questioner{channel: newChannel(questionsFD)}, isolated: os.Args[0] == isolatedHelper, deadline: -1}
	if err := s.resetProcess(); err != nil {
		fmt.Fprintln(os.Stderr, os.Args[0]+":", err)
		syscall.Exit(1)
	}
	s.next()
	if s.request.Op == opSession {
		s.serveSession()
	} else {
		if s.isolated {
			resetSignal(unix.SIGCHLD)
		}
		s.serve()
	}
	syscall.Exit(0)
}

// serve serves the request that was just received and all later ones, until the worker closes the channel.
func (s *server) serve() {
	for !s.dismissed {
		if s.isolated {
			onDisposableThread(s.serveIsolated)
		} else {
			s.servePlain()
		}
	}
}

// A server is the helper's side of the channels. One thread uses it at a time.
// A session's helper has one for each lane.
type server struct {
	commands  *channel
	sockets   *channel    // nil in a lane
	questions *questioner // the keepers'
	isolated  bool
	abi       int      // of Landlock
	commons   *commons // nil, except in a lane
	dismissed bool     // the worker has closed the channel

	request  request // the one being served
	stdio    []int   // its descriptors
	deadline int     // its timer, or -1
	expired  bool    // its deadline has passed
	lingers  bool    // it has left processes
	view     View
	private  []string
}

// onDisposableThread runs f on a thread that ends with it, and so may be confined for good.
func onDisposableThread(f func()) {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer close(done)
		if unix.Gettid() == os.Getpid() { // The main thread cannot end, so keep it busy and take another.
			defer runtime.UnlockOSThread()
			onDisposableThread(f)
			return
		}
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil) // cannot fail with these arguments
		f()
	}()
	<-done
}

// resetProcess undoes the settings that the helper inherited from the worker, and shields the helper from its tasks.
func (s *server) resetProcess() error {
	// With one more than a room has threads, Go's scheduler does not take over from those that wait in a system call.
	runtime.GOMAXPROCS(brokerThreads() + 3)
	unix.Umask(int(UsualUmask))
	resetSoftLimits()
	s.abi = landlockABI()
	if unix.CloseRange(commandsFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil { // before Linux 5.11
		fds, err := numbersIn("/proc/self/fd")
		if err != nil {
			return err
		}
		for _, fd := range fds {
			unix.CloseOnExec(fd)
		}
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if !s.isolated {
		// A caught signal cannot end the helper, and unlike an ignored one is not inherited.
		signal.Notify(make(chan os.Signal, 1))
		// Go does not reset libc's own signals, and glibc's posix_spawn, which make uses, leaves them ignored.
		resetSignal(32)
		resetSignal(34)
		return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	if os.Getpid() != 1 {
		return errors.New("not started by a worker") // kill(-1) would reach the user's processes.
	}
	// The kernel drops every signal that a task sends its PID 1, unless there is a handler.
	// Go needs only SIGURG, and a session SIGCHLD. Both are harmless.
	const signals = 64
	for number := unix.Signal(1); number <= signals; number++ {
		if number != unix.SIGURG && number != unix.SIGCHLD {
			resetSignal(number)
		}
	}
	return nil
}

func resetSignal(number unix.Signal) {
	const sigsetBytes = 8
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetBytes, 0, 0)
}

// next waits for a request to serve, or until the server is dismissed.
func (s *server) next() {
	for {
		if s.wait(-1, -1) {
			if !s.receive() {
				s.dismissed = true
				return
			}
			if s.request.Op != opCancel && s.request.Op != opSignal { // Those are for a command that has ended.
				break
			}
		}
	}
	if s.request.View != nil {
		s.view, s.private = *s.request.View, s.request.Private
	}
}

// receive reads a request, and reports whether the worker is still there.
func (s *server) receive() bool {
	s.request = request{}
	var err error
	s.stdio, err = s.commands.receive(&s.request)
	if last := len(s.stdio) - 1; s.request.Deadline && last >= 0 {
		s.deadline, s.stdio = s.stdio[last], s.stdio[:last]
	}
	return err == nil
}

// wait reports whether there is a request to receive. It also returns when the process behind pidfd
// has exited, the timeout has passed, or it has served a call for a socket.
func (s *server) wait(pidfd, timeoutMS int) bool {
	if s.commands.buffer.Buffered() > 0 {
		return true
	}
	fds := [...]unix.PollFd{
		{Fd: int32(s.commands.fd), Events: unix.POLLIN}, {Fd: -1, Events: unix.POLLIN}, {Fd: int32(pidfd), Events: unix.POLLIN},
	}
	if s.sockets != nil {
		fds[1].Fd = int32(s.sockets.fd)
	}
	if _, err := unix.Poll(fds[:], timeoutMS); err != nil {
		return false
	}
	if fds[1].Revents == unix.POLLIN {
		s.serveSocket()
	}
	return fds[0].Revents != 0
}

// serveSocket opens a socket for the worker. It ignores channel errors, since the commands channel also shows that the
// worker has gone.
func (s *server) serveSocket() {
	var family int
	if _, err := s.sockets.receive(&family); err != nil {
		return
	}
	fd, err := hostSocket(family) // This thread is in the sandbox's network namespace.
	if err != nil {
		_ = s.sockets.send(replyTo(Result{}, err))
		return
	}
	_ = s.sockets.send(reply{}, fd)
	closeAll(fd)
}

func (s *server) answer(result Result, err error) {
	s.closeStdio()
	closeAll(s.deadline)
	answer := replyTo(result, err)
	answer.Expired, answer.Lingers = s.expired, s.lingers
	s.deadline, s.expired, s.lingers = -1, false, false
	_ = s.commands.send(answer) // if the worker has gone, next notices
}

func (s *server) closeStdio() {
	closeAll(s.stdio...)
	s.stdio = nil
}

// serveIsolated turns its thread into the current view, and serves requests from there until the
// view changes or goes stale. The thread that reads a command also forks and reaps it, so that a
// task costs no hand-over between threads.
func (s *server) serveIsolated() {
	room, err := enterRoom(&s.view, s.private, s.abi, s.commons)
	defer room.leave()
	if err != nil {
		s.answer(Result{}, err)
		s.next()
		return
	}
	for {
		clean := true
		if s.request.Op == opRun {
			s.answer(s.runInRoom(room))
			clean = s.commons != nil || room.scratch.wipe(room.keeper)
		} else {
			s.answer(Result{}, nil)
		}
		s.next()
		if s.dismissed || !clean || s.request.View != nil || !s.request.Prepared && !room.current() {
			return
		}
	}
}

func (s *server) runInRoom(r *room) (Result, error) {
	r.keeper.broker.guard(screener{Guard: s.view.Guard, pinned: r.pins.paths, questions: s.questions}, r.inhabited())
	t := s.newTree()
	t.tempFull, t.pins = r.scratch.full, &r.pins
	err := r.pins.start(t, func() error { return t.start(s.request.Argv, s.request.Env, s.request.Dir, s.stdio) })
	s.closeStdio()
	var result Result
	if err == nil {
		result = t.supervise(s)
	}
	result.ChangedPin = r.pins.end()
	if s.lingers {
		r.users.Add(1)
	}
	s.settle(t, r.leave)
	return result, err
}

// newTree returns the tree for the requested command.
func (s *server) newTree() *processTree {
	t := &processTree{
		gauge: gauge{limits: s.view.Limits}, family: onlyChild{isolated: s.isolated}, isolated: s.isolated,
		umask: s.request.Umask, grace: s.request.Grace,
	}
	if s.commons != nil {
		t.family = &sibling{commons: s.commons, id: s.request.Command}
		t.tempOverrun = s.commons.temp.overrun()
	}
	return t
}

// settle hands what a command has left running to its session. If there is any, gone is called when that has ended.
func (s *server) settle(t *processTree, gone func()) {
	if s.commons == nil || t.pid == 0 {
		return
	}
	id := s.request.Command
	if !s.lingers {
		s.commons.settle(id, nil)
		return
	}
	s.commons.settle(id, func(limit events.Limit) {
		gone()
		s.questions.tell(question{Command: id, Gone: true, Limit: limit})
	})
}

// servePlain serves one request at a level that has no namespaces, and so nothing to keep.
func (s *server) servePlain() {
	switch {
	case s.request.Op == opPrepare:
		s.answer(Result{}, nil)
	case s.view.Level == events.SandboxOff:
		s.answer(s.run(s.request.Env, s.newTree(), func() error { return nil }))
	default:
		s.answer(s.runLandlocked())
	}
	s.next()
}

func (s *server) runLandlocked() (Result, error) {
	if s.commons != nil {
		return s.runLandlockedWith(s.commons.temp.folder, s.newTree())
	}
	temp, err := os.MkdirTemp("/tmp", "runclerk-task-")
	if err != nil {
		return Result{}, err
	}
	defer files.RemoveAll(temp) //nolint:errcheck // the result matters more than a folder left in /tmp
	t, limit := s.newTree(), s.view.Limits.TempBytes
	t.tempFull = func() bool { return limit > 0 && diskUsage(temp) > limit }
	t.tempOverrun = t.tempFull
	return s.runLandlockedWith(temp, t)
}

func (s *server) runLandlockedWith(temp string, t *processTree) (Result, error) {
	return s.run(overrideEnv(s.request.Env, "TMPDIR="+temp), t, func() error {
		return confineInPlace(&s.view, s.private, temp, s.request.Connect, s.abi)
	})
}

// run starts the requested command and waits for its process tree to end. The command is started from a thread of its
// own, after confine has run there.
func (s *server) run(env []string, t *processTree, confine func() error) (result Result, err error) {
	onDisposableThread(func() {
		err = confine()
		if err == nil {
			err = t.start(s.request.Argv, env, s.request.Dir, s.stdio)
		}
	})
	s.closeStdio()
	if err != nil {
		return Result{}, err
	}
	result = t.supervise(s)
	s.settle(t, func() {})
	return result, nil
}
