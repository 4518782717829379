package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

const (
	// maxConnections bounds the descriptors that one port of a task can take from the worker.
	// Further connections wait.
	maxConnections = 512
	// drainTimeout bounds the delivery of what a task sent just before it ended.
	drainTimeout = time.Second
)

// join copies between a task's connection and the far one until both are done, and closes them.
// It calls sent once the task has nothing more to send.
func (p *Proxy) join(task, far net.Conn, sent func()) {
	closeBoth := func() {
		task.Close()
		far.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(p.ctx, closeBoth)()
	var received panics.WaitGroup
	received.Go(func() { pass(task, far) })
	pass(far, task)
	sent()
	received.Wait()
}

// pass copies one direction of a stream. It then half-closes the destination, or closes it after a failure.
func pass(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
		to.Close()
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// inFlight counts the streams that may still hold bytes from the task. Unlike a WaitGroup, it may
// be added to while it is waited for.
type inFlight struct {
	mu      sync.Mutex
	streams int
	drained chan struct{} // closed when streams falls to zero
}

func (f *inFlight) begin() (end func()) {
	f.add(1)
	return sync.OnceFunc(func() { f.add(-1) })
}

func (f *inFlight) add(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streams == 0 {
		f.drained = make(chan struct{})
	}
	f.streams += n
	if f.streams == 0 {
		close(f.drained)
	}
}

func (f *inFlight) wait() {
	f.mu.Lock()
	drained := f.drained
	f.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(drainTimeout):
		}
	}
}

// A wrappedConn replaces a connection's Read and Close, and keeps its half-close.
type wrappedConn struct {
	net.Conn
	reader io.Reader
	close  func() error
}

func (c *wrappedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
func (c *wrappedConn) Close() error               { return c.close() }
func (c *wrappedConn) CloseWrite() error          { return closeWrite(c.Conn) }

// withBuffered puts back what a reader took from conn beyond an HTTP header.
func withBuffered(conn net.Conn, r *bufio.Reader) net.Conn {
	return &wrappedConn{conn, io.MultiReader(io.LimitReader(r, int64(r.Buffered())), conn), conn.Close}
}

// A boundListener has at most maxConnections open, and none once its context has ended.
// netutil.LimitListener would hide their half-close.
type boundListener struct {
	net.Listener
	ctx   context.Context
	slots chan struct{}
}

func bound(ctx context.Context, l net.Listener) net.Listener {
	return &boundListener{l, ctx, make(chan struct{}, maxConnections)}
}

func (l *boundListener) Accept() (net.Conn, error) {
	l.slots <- struct{}{}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.slots
		return nil, err
	}
	release := sync.OnceValue(func() error {
		<-l.slots
		return conn.Close()
	})
	stop := context.AfterFunc(l.ctx, func() { _ = release() })
	return &wrappedConn{conn, conn, func() error {
		stop()
		return release()
	}}, nil
}
