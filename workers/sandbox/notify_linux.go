package sandbox

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A listener receives the system calls that a seccomp filter suspends. See seccomp_unotify(2).
type listener int

// A notice is a struct seccomp_notif: one call, whose thread waits for the answer.
type notice struct {
	id     uint64
	thread uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

func (n *notice) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(n)), unsafe.Sizeof(*n)) }

// errPass is the answer that lets the kernel carry out the call, with the task's own rights.
var errPass = errors.New("left to the kernel")

func (l listener) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument))
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// handOverDirectly has the kernel switch between a caller and us on one core, where it can (Linux 6.6).
func (l listener) handOverDirectly() {
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
}

// receive returns the next call, or nil if a signal has interrupted it.
func (l listener) receive() *notice {
	n := new(notice)
	if _, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); err != nil {
		return nil
	}
	return n
}

// hasMore reports whether there is a call to receive.
func (l listener) hasMore() bool {
	fds := [...]unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}}
	_, err := unix.Poll(fds[:], 0)
	return err == nil && fds[0].Revents&unix.POLLIN != 0
}

// waiting reports whether the caller is still there.
func (l listener) waiting(n *notice) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id))
	return err == nil
}

// addDescriptor copies a descriptor to the caller, and returns its number there.
func (l listener) addDescriptor(n *notice, fd int, closeOnExec bool) (int, error) {
	request := struct {
		id                              uint64
		flags, source, target, newFlags uint32
	}{id: n.id, source: uint32(fd)}
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	for {
		number, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
		if !errors.Is(err, unix.EINTR) {
			return number, err
		}
	}
}

// answer ends a call with a result or an error.
func (l listener) answer(n *notice, result int, err error) {
	response := struct {
		id     uint64
		result int64
		errno  int32
		flags  uint32
	}{id: n.id}
	errno := unix.EIO
	switch {
	case err == nil:
		response.result = int64(result)
	case errors.Is(err, errPass):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		errors.As(err, &errno)
		response.errno = -int32(errno)
	}
	for {
		// Any other error means that the caller was killed.
		if _, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
