package sandbox

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// gracePeriod is the time between SIGTERM and SIGKILL.
const gracePeriod = 5 * time.Second

func resultOf(status syscall.WaitStatus) Result {
	if !status.Signaled() {
		return Result{ExitCode: status.ExitStatus()}
	}
	signal := status.Signal()
	return Result{ExitCode: 128 + int(signal), Signal: cmp.Or(unix.SignalName(signal), fmt.Sprintf("SIG%d", int(signal)))}
}
