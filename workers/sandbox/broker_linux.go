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

// A broker changes files on behalf of the tasks in a room with a [Guard]. Mounts can only protect files that exist, and
// Landlock cannot exclude one name from a folder. So Landlock gives tasks no right to change a folder or to open a file
// for writing. Seccomp suspends each call that would do so, and the broker makes the call itself unless the guard
// refuses. The broker only adds to the task's rights, so it is safe to pass a call back to the kernel even if the task
// has since changed the call's arguments.
//
// The broker's threads see the room's mounts and have a task's rights to files. The keeper's thread receives every
// call. If no other call waits, it serves the call too, which saves waking another thread. Otherwise it queues the
// call. It must not fall behind, since a signal can interrupt a call until the call is received.
type broker struct {
	listener    listener
	calls       map[uint32]fileCall
	descriptors int // the helper's /proc/self/fd
	rights      rights
	shared      bool  // other rooms' processes are in /proc too
	gate        *gate // nil if the guard has none

	// The queue is a pipe of notices. Unlike a channel, it wakes a locked thread with no other in between.
	queue   *os.File
	queued  atomic.Int32 // counts the calls that are queued or being served from the queue
	threads sync.WaitGroup
	buffer  [unix.PathMax]byte // for the calls that the keeper's thread serves

	// Most calls hold mu for reading. A call that could change the verdict on another holds it for writing.
	mu       sync.RWMutex
	screener screener
	pipes    map[inode]bool // the named pipes that tasks made
}

type inode struct{ device, number uint64 }

func inodeOf(st *unix.Stat_t) inode { return inode{st.Dev, st.Ino} }

var (
	// errBlocked postpones a call, since the broker must not wait for the task.
	errBlocked = errors.New("the call would block")
	// errAgain restarts a call, with the exclusive lock and with permission to ask the judge.
	errAgain = errors.New("the call must start again")
)

const (
	retryInterval = time.Millisecond // of a postponed call
	// errRestart is the kernel's ERESTARTSYS. When the kernel delivers the signal, it restarts the call or returns
	// EINTR.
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

// take serves or queues a call that was just received. It runs on the keeper's thread.
func (b *broker) take(n *notice) {
	if b.queued.Load() > 0 || b.listener.hasMore() {
		b.enqueue(n)
		return
	}
	c := &caller{broker: b, notice: n, buffer: &b.buffer}
	result, err := c.attempt()
	if errors.Is(err, errAgain) { // The judge may take long.
		b.enqueue(n)
		return
	}
	c.finish(result, err)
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
	c := &caller{broker: b, notice: n, buffer: buffer}
	result, err := c.attempt()
	for errors.Is(err, errAgain) {
		c.mayAsk = true
		result, err = c.attempt()
	}
	c.finish(result, err)
}

func (c *caller) finish(result int, err error) {
	switch {
	case !errors.Is(err, errBlocked):
		c.listener.answer(c.notice, result, err)
	case c.signalled():
		c.listener.answer(c.notice, 0, errRestart)
	default:
		time.AfterFunc(retryInterval, func() { c.enqueue(c.notice) })
	}
}

func (c *caller) attempt() (int, error) {
	call := c.calls[c.notice.number]
	lock := c.mu.RLocker()
	if c.mayAsk || call.alone {
		lock = &c.mu
	}
	lock.Lock()
	defer lock.Unlock()
	c.held, c.symlinks = c.held[:0], 0
	result, err := call.serve(c, c.notice.args)
	// Close our descriptors before the task resumes: it could not execute a new file that we have open for writing.
	closeAll(c.held...)
	return result, err
}

// guard replaces the guard's state for a new command. It waits for the calls that are being served.
// While the room is inhabited by what earlier commands left, the folders that were followed stay so.
func (b *broker) guard(s screener, inhabited bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if inhabited {
		s.followed = b.screener.followed
	}
	b.screener = s
}
