package sandbox

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper is a room's second thread. It sees the room's mounts, but is under neither seccomp nor
// Landlock, so it can receive calls for the broker and keep the pins in place. It starts no process.
type keeper struct {
	rights
	thread   int
	signals  int // receives SIGIO, from the pins' leases and folders, and from do
	pins     *pinSet
	jobs     chan func()
	stopping bool
	stopped  chan struct{}
	broker   broker
}

// startKeeper must be called from the thread that has just entered a room.
func startKeeper(pins *pinSet, gate *gate, override, guarded, shared bool) (*keeper, error) {
	namespace, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeAll(namespace)
	k := &keeper{signals: -1, rights: rights{override}, pins: pins, jobs: make(chan func(), 1), stopped: make(chan struct{})}
	k.broker = broker{listener: -1, descriptors: -1, rights: k.rights, shared: shared, gate: gate, calls: fileCalls(), pipes: map[inode]bool{}}
	entered := make(chan error)
	go onDisposableThread(func() {
		defer close(k.stopped)
		err := k.setUp(namespace, guarded)
		entered <- err
		if err == nil {
			k.serve()
		}
		k.broker.stop()
		closeAll(k.signals)
	})
	if err := <-entered; err != nil {
		return nil, fmt.Errorf("start the room's threads: %w", err)
	}
	return k, nil
}

func (k *keeper) setUp(namespace int, guarded bool) (err error) {
	k.thread = unix.Gettid()
	if err := k.enter(namespace); err != nil {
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
	k.privileged(func() { k.pins.watch(k) })
	if !guarded {
		return nil
	}
	runSoonAfterWaking()
	return k.broker.start(namespace)
}

// runSoonAfterWaking asks for the shortest time slice, with which Linux 6.12 and later let the calling
// thread go before others on a busy core. It gets no more of the core for that.
func runSoonAfterWaking() {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0) // The thread works without it.
	}
}

func (k *keeper) serve() {
	for !k.stopping {
		fds := [...]unix.PollFd{{Fd: int32(k.broker.listener), Events: unix.POLLIN}, {Fd: int32(k.signals), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds[:], -1); errors.Is(err, unix.EINTR) {
			continue
		}
		var call *notice
		if fds[0].Revents&unix.POLLIN != 0 {
			call = k.broker.listener.receive()
		}
		// Poll checks for signals last, and we serve them first. So a task that may have read a replaced pin is killed
		// before it can change a file.
		if fds[1].Revents != 0 {
			k.serveSignal()
		}
		if call != nil {
			k.broker.take(call)
		}
	}
}

func (k *keeper) serveSignal() {
	var signal [128]byte
	_, _ = unix.Read(k.signals, signal[:]) // Signals merge, so the details are of no use.
	k.pins.check()
	select {
	case job := <-k.jobs:
		job()
	default:
	}
}

// do runs f on the keeper's thread, with all its rights and after a check of the pins, and waits.
func (k *keeper) do(f func()) {
	done := make(chan struct{})
	k.jobs <- func() {
		defer close(done)
		k.privileged(f)
	}
	_ = unix.Tgkill(os.Getpid(), k.thread, unix.SIGIO) // The thread lives until stop.
	<-done
}

// listen sends the calling thread's changes to files to the broker, and reports whether it could.
func (k *keeper) listen() bool {
	l, err := installBrokerFilter()
	if err != nil {
		return false
	}
	l.handOverDirectly()
	k.do(func() { k.broker.listener = l })
	return true
}

func (k *keeper) stop() {
	k.do(func() { k.stopping = true })
	<-k.stopped
}
