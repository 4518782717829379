package main

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// withSlowFsync runs this benchmark again, with every fsync of every process it starts delayed.
// A seccomp filter hands each such call to this process, which lets it go on after the delay.
// No other system call costs anything more, and no program needs to know.
func withSlowFsync(delay time.Duration, args []string) error {
	runtime.LockOSThread() // The filter belongs to this thread, and its children inherit it.
	jumpIf := func(call uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: skip}
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		jumpIf(unix.SYS_FSYNC, 2), jumpIf(unix.SYS_FDATASYNC, 1),
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	flags := unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(flags), uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	go delayCalls(listener, delay)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func delayCalls(listener uintptr, delay time.Duration) {
	for {
		var call [10]uint64 // struct seccomp_notif, which begins with its id
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue // The caller was interrupted, and calls again.
		}
		go func() {
			// Go's own timers round a short sleep up to the next millisecond.
			for left := unix.NsecToTimespec(int64(delay)); errors.Is(unix.Nanosleep(&left, &left), unix.EINTR); {
				runtime.Gosched()
			}
			reply := struct {
				id, value    uint64
				errno, flags uint32
			}{id: call[0], flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply))) // The caller may have died.
		}()
	}
}
