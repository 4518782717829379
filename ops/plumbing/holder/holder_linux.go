package holder

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
)

var namespace = sync.OnceValue(func() string {
	name, _ := os.Readlink("/proc/self/ns/pid") // A kernel with no namespaces has no name for one.
	return name
})

func startTime(pid int) (uint64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return stat.Starttime, err
}

func await(ctx context.Context, h wire.Holder) error {
	fd, err := unix.PidfdOpen(h.PID, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	_ = unix.SetNonblock(fd, true) // It cannot fail for an open descriptor.
	process := os.NewFile(uintptr(fd), "holder")
	defer process.Close()
	if Of(h.PID) != h { // Checked after the opening, so that the descriptor is not of a later process.
		return nil
	}
	stop := context.AfterFunc(ctx, func() { process.Close() })
	defer stop()
	conn, err := process.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready > 0
			}
		}
	})
}
