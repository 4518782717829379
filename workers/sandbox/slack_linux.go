package sandbox

import (
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A thread's timer slack is how late the kernel may wake it from a sleep. New threads and processes inherit it.
//
// Go's monitor thread wakes every 20 µs for as long as another is in a system call, and a helper's
// threads always are. That took a third of a helper's time, so helpers start with a long slack.
const (
	helperSlack = 2 * time.Millisecond
	usualSlack  = 50 * time.Microsecond
)

// setTimerSlack affects only the calling thread. Where it fails, only speed is lost.
func setTimerSlack(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack.Nanoseconds()), 0, 0, 0)
}

// startWithLongSlack starts a helper with helperSlack. The helper restores usualSlack for its tasks.
func startWithLongSlack(helper *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setTimerSlack(helperSlack)
	defer setTimerSlack(usualSlack)
	return helper.Start()
}
