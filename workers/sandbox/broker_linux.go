package sandbox

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A broker changes files for the tasks of a room with a [Guard]. Mounts can only protect what exists, and
// Landlock cannot except a name from a folder. So Landlock gives tasks no right to change a folder
// or to open a file for writing, seccomp holds up each call that would, and the broker makes the call
// itself unless the guard refuses. It only ever adds to what the task may do: a call that it
// passes back to the kernel is safe whatever the task has done to its arguments meanwhile.
//
// Its threads see the room's mounts and have a task's rights to files. The keeper's thread receives
// every call, and serves those of a lone writer itself. Once there are more writers it only queues
// their calls for the other threads, since until a call is received a signal can make it fail with EINTR.
type broker struct {
	listener    listener
	calls       map[uint32]fileCall
	descriptors int // the helper's /proc/self/fd
	rights      rights

	// The queue is a pipe of notices. Unlike a channel, it wakes a locked thread with no other in between.
	queue      *os.File
	queued     atomic.Int32 // counts the calls in it, and those taken from it that are being served
	threads    sync.WaitGroup
	lastCaller uint32
	buffer     [unix.PathMax]byte // the keeper's

	// Calls share mu, but one that could change the verdict on another holds it alone.
	mu     sync.RWMutex
	sentry sentry
	pipes  map[inode]bool // the named pipes that tasks made
}

type inode struct{ device, number uint64 }

func inodeOf(st *unix.Stat_t) inode { return inode{st.Dev, st.Ino} }

var (
	// errBlocked postpones a call, since the broker must not wait for the task.
	errBlocked = errors.New("the call would block")
	// errAgain has a call served anew, alone.
	errAgain = errors.New("the call must start again")
)

const (
	retryInterval = time.Millisecond // of a postponed call
	// errRestart is the kernel's ERESTARTSYS. On the way to a signal's handler, it becomes EINTR or a new call.
	errRestart = unix.Errno(512)
)

// brokerThreads is how many calls are served at once.
func brokerThreads() int { return min(max(runtime.NumCPU(), 2), 8) }

// start starts the threads that serve the queue. The broker must be stopped, even after an error.
func (b *broker) start(namespace int) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	b.queue = os.NewFile(uintptr(ends[1]), "queue of calls")
	entered := make(chan error, brokerThreads())
	var readers sync.WaitGroup
	for range brokerThreads() {
		readers.Go(func() {
			onDisposableThread(func() {
				err := b.rights.enter(namespace)
				entered <- err
				if err == nil {
					b.serveQueue(ends[0])
				}
			})
		})
	}
	b.threads.Go(func() {
		readers.Wait()
		closeAll(ends[0])
	})
	var err error
	for range brokerThreads() {
		err = errors.Join(err, <-entered)
	}
	return err
}

func (b *broker) stop() {
	_ = b.queue.Close() // If it never opened, there are no threads.
	b.threads.Wait()
	closeAll(b.descriptors, int(b.listener))
}

// take is called on the keeper's thread, for each call that it receives.
func (b *broker) take(n *notice) {
	if n.thread == b.lastCaller && b.queued.Load() == 0 {
		b.serve(n, &b.buffer)
		return
	}
	b.lastCaller = n.thread
	b.enqueue(n)
}

func (b *broker) enqueue(n *notice) {
	b.queued.Add(1)
	_, _ = b.queue.Write(n.bytes()) // It fails only once the room has closed.
}

func (b *broker) serveQueue(queue int) {
	var buffer [unix.PathMax]byte
	for {
		var n notice
		size, err := unix.Read(queue, n.bytes())
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if size <= 0 {
			return
		}
		if b.listener.waiting(&n) {
			b.serve(&n, &buffer)
		}
		b.queued.Add(-1)
	}
}

func (b *broker) serve(n *notice, buffer *[unix.PathMax]byte) {
	c := &caller{broker: b, notice: n, buffer: buffer, alone: b.calls[n.number].alone}
	result, err := c.attempt()
	for errors.Is(err, errAgain) {
		c.alone = true
		result, err = c.attempt()
	}
	switch {
	case !errors.Is(err, errBlocked):
		b.listener.answer(n, result, err)
	case c.signalled():
		b.listener.answer(n, 0, errRestart)
	default:
		time.AfterFunc(retryInterval, func() { b.enqueue(n) })
	}
}

func (c *caller) attempt() (int, error) {
	lock := c.mu.RLocker()
	if c.alone {
		lock = &c.mu
	}
	lock.Lock()
	defer lock.Unlock()
	c.held, c.symlinks = c.held[:0], 0
	result, err := c.calls[c.notice.number].serve(c, c.notice.args)
	// The task must be the only one to have a new file open by the time it goes on, or it could not run it.
	closeAll(c.held...)
	return result, err
}

// guard replaces the sentry, once the calls that are being served are over.
func (b *broker) guard(s sentry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sentry = s
}
