package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const dialTimeout = 10 * time.Second

// A loopback is the [Loopback] of one command. A socket stays in the network namespace where it was made, so only open
// needs to run in that namespace.
type loopback struct {
	open    func(family int) (fd int, err error)
	private bool

	mu        sync.Mutex // also serializes open
	listeners []listening
	closed    bool
}

// listening is a listener, with a descriptor of its socket that stays open if its user closes it.
type listening struct {
	net.Listener
	socket *os.File
}

func hostSocket(family int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	return fd, err
}

func (l *loopback) Private() bool { return l.private }

func (l *loopback) Listen(port uint16) (net.Listener, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fd, err := l.socket(unix.AF_INET)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "loopback")
	err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	var listener net.Listener
	if err == nil {
		listener, err = net.FileListener(file)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("listen on the task's port %d: %w", port, err)
	}
	l.listeners = append(l.listeners, listening{listener, file})
	return listener, nil
}

// Dial also tries ::1, which is where some servers listen when told "localhost".
func (l *loopback) Dial(port uint16) (net.Conn, error) {
	conn, err := l.dial(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	if err == nil {
		return conn, nil
	}
	if conn, err := l.dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)}); err == nil {
		return conn, nil
	}
	return nil, fmt.Errorf("connect to the task's port %d: %w", port, err)
}

func (l *loopback) dial(family int, address unix.Sockaddr) (net.Conn, error) {
	l.mu.Lock()
	fd, err := l.socket(family)
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "loopback")
	defer file.Close()
	// On a loopback, connect blocks only while the server's backlog is full.
	timeout := unix.NsecToTimeval(int64(dialTimeout))
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout); err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, address)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	return net.FileConn(file)
}

func (l *loopback) socket(family int) (int, error) {
	if l.closed {
		return -1, net.ErrClosed
	}
	return l.open(family)
}

func (l *loopback) ports() []uint16 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ports []uint16
	for _, listener := range l.listeners {
		if address, ok := listener.Addr().(*net.TCPAddr); ok {
			ports = append(ports, address.AddrPort().Port())
		}
	}
	return ports
}

// disconnect calls a [Network]'s detach, if it has one, and closes the loopback.
func (l *loopback) disconnect(detach func()) {
	defer l.close()
	if detach != nil {
		detach()
	}
}

// close makes sure that the next command, which may share the interface, finds no listener of ours.
func (l *loopback) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, listener := range l.listeners {
		// Closing is not enough: a process that the worker has just forked has a copy of the socket.
		_ = unix.Shutdown(int(listener.socket.Fd()), unix.SHUT_RDWR) // It is closed all the same.
		_ = listener.Close()                                         // Its user has probably closed it.
		listener.socket.Close()
	}
	l.listeners = nil
}
