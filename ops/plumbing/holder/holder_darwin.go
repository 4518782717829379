package holder

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
)

func namespace() string { return "" }

func startTime(pid int) (uint64, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	return uint64(info.Proc.P_starttime.Nano()), nil
}

func await(ctx context.Context, h wire.Holder) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for Of(h.PID) == h {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
	return nil
}
