package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"
)

// A keeper is a room's second thread. It sees the room's mounts, but is under neither seccomp nor
// Landlock, so it can serve as the broker and keep the pins in place. It starts no process.
type keeper struct {
	thread   int
	signals  int // SIGIO, which comes for the pins' leases and folders, and from do
	override bool
	pins     *pinSet
	errands  chan func()
	stopping bool
	stopped  chan struct{}

	mu     sync.Mutex // held while a call is served
	broker broker
}

// retryMS is how long a postponed call waits.
const retryMS = 1

// startKeeper must be called from the thread that has just entered a room.
func startKeeper(pins *pinSet, override bool) (*keeper, error) {
	namespace, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeAll(namespace)
	k := &keeper{signals: -1, override: override, pins: pins, errands: make(chan func(), 1), stopped: make(chan struct{})}
	k.broker = broker{
		listener: -1, descriptors: -1, keeper: k, calls: fileCalls(),
		procLink: regexp.MustCompile(procLinkPattern), pipes: map[inode]bool{},
	}
	entered := make(chan error)
	go onDisposableThread(func() {
		defer close(k.stopped)
		err := k.enter(namespace)
		entered <- err
		if err == nil {
			k.serve()
		}
		closeAll(k.signals, k.broker.descriptors, int(k.broker.listener))
	})
	if err := <-entered; err != nil {
		return nil, fmt.Errorf("start the room's second thread: %w", err)
	}
	return k, nil
}

func (k *keeper) enter(namespace int) (err error) {
	k.thread = unix.Gettid()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return err
	}
	var io unix.Sigset_t
	io.Val[0] = 1 << (unix.SIGIO - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &io, nil); err != nil {
		return err
	}
	if k.signals, err = unix.Signalfd(-1, &io, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK); err != nil {
		return err
	}
	if k.broker.descriptors, err = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	k.pins.watch(k)
	return k.setPrivileged(false)
}

// setPrivileged switches between a task's rights to files, and all that the keeper needs.
func (k *keeper) setPrivileged(on bool) error {
	const all = supervision | 1<<unix.CAP_SYS_ADMIN
	effective := uint32(all &^ fileOverride &^ (1 << unix.CAP_SYS_ADMIN))
	if on {
		effective = all
	} else if k.override {
		effective |= fileOverride
	}
	sets := [2]unix.CapUserData{{Effective: effective, Permitted: all}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// privileged must be called on the keeper's thread.
func (k *keeper) privileged(f func()) {
	err := k.setPrivileged(true)
	f()
	if err := cmp.Or(err, k.setPrivileged(false)); err != nil {
		panic(err) // It worked at the start, and the broker must not go on with more rights than a task.
	}
}

func (k *keeper) serve() {
	for !k.stopping {
		fds := [...]unix.PollFd{{Fd: int32(k.signals), Events: unix.POLLIN}, {Fd: int32(k.broker.listener), Events: unix.POLLIN}}
		timeout := -1
		if len(k.broker.postponed) > 0 {
			timeout = retryMS
		}
		if _, err := unix.Poll(fds[:], timeout); errors.Is(err, unix.EINTR) {
			continue
		}
		// Pins come first, so that a task that may have read a replaced one changes no file.
		if fds[0].Revents != 0 {
			k.serveSignal()
		}
		k.mu.Lock()
		k.broker.servePostponed()
		if fds[1].Revents&unix.POLLIN != 0 {
			k.broker.serveNext()
		}
		k.mu.Unlock()
	}
}

func (k *keeper) serveSignal() {
	var signal [128]byte
	_, _ = unix.Read(k.signals, signal[:]) // What it says is of no use, since signals merge.
	k.pins.check()
	select {
	case errand := <-k.errands:
		errand()
	default:
	}
}

// do runs f on the keeper's thread, with all its rights and after a check of the pins, and waits.
func (k *keeper) do(f func()) {
	done := make(chan struct{})
	k.errands <- func() {
		defer close(done)
		k.privileged(f)
	}
	_ = unix.Tgkill(os.Getpid(), k.thread, unix.SIGIO) // The thread lives until stop.
	<-done
}

// listen makes the keeper the broker of a filter's calls.
func (k *keeper) listen(l listener) {
	l.handOverDirectly()
	k.do(func() { k.broker.listener = l })
}

// guard replaces the sentry, once any call that is being served is over.
func (k *keeper) guard(s sentry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.broker.sentry = s
}

func (k *keeper) stop() {
	k.do(func() { k.stopping = true })
	<-k.stopped
}
