//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Main does nothing: only Linux has helpers.
func Main() {}

// A HelperPool runs commands at the level "off", the only one on this system.
// A command's tree is its process group, and no limit applies.
type HelperPool struct{}

// NewHelperPool returns a pool.
func NewHelperPool(int) *HelperPool { return &HelperPool{} }

// Close does nothing.
func (*HelperPool) Close() {}

// Gaps lists what a level leaves unprotected on this machine, a sentence each.
func Gaps(events.Level) []string {
	return []string{"A task can do whatever the user can, and only its time and output are limited."}
}

// Run runs a command. An error means that it never started.
func (*HelperPool) Run(ctx context.Context, v View, c Command) (Result, error) {
	if v.Level != events.SandboxOff {
		return Result{}, wire.Errorf(wire.NoSandbox,
			`runclerk's sandbox needs Linux, so on macOS local runs need sandbox = "off" in the data directory's config.toml, `+
				"which lets a task do all that you can. Or use a team server, which runs tasks on Linux")
	}
	if err := errors.Join(v.validate(), c.validate(), ctx.Err()); err != nil {
		return Result{}, err
	}
	if c.Network != nil {
		lo := &loopback{open: hostSocket}
		env, detach, err := c.Network.Attach(lo)
		defer lo.disconnect(detach)
		if err != nil {
			return Result{}, fmt.Errorf("connect the task to the network: %w", err)
		}
		c.Env = overrideEnv(c.Env, env...)
	}
	cmd := &exec.Cmd{
		Path: c.Argv[0], Args: c.Argv, Env: append([]string{}, c.Env...), Dir: c.Dir,
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   gracePeriod, // a process that left the group may hold the pipes
	}
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	stop := forwardSignals(c.Signals, func(signal syscall.Signal) { _ = unix.Kill(-cmd.Process.Pid, signal) })
	superviseGroup(ctx, cmd.Process.Pid)
	stop()
	_ = cmd.Wait() // the state has all that we report
	state := cmd.ProcessState
	if state == nil {
		return Result{}, ErrLost
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	result := resultOf(status)
	result.Usage.CPUMS = (state.UserTime() + state.SystemTime()).Milliseconds()
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok {
		result.Usage.PeakMemoryBytes = usage.Maxrss
	}
	return result, nil
}

// superviseGroup kills a process group once its leader has exited, or after the grace period.
func superviseGroup(ctx context.Context, leader int) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		awaitExit(leader)
	}()
	select {
	case <-exited:
	case <-ctx.Done():
		_ = unix.Kill(-leader, unix.SIGTERM)
		select {
		case <-exited:
		case <-time.After(gracePeriod):
		}
	}
	_ = unix.Kill(-leader, unix.SIGKILL)
}

// awaitExit does not reap the process, so its number cannot be reused before its group is killed.
func awaitExit(pid int) {
	queue, err := unix.Kqueue()
	if err != nil {
		return
	}
	defer unix.Close(queue) //nolint:errcheck // nothing was written
	exit := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Kevent(queue, exit, make([]unix.Kevent_t, 1), nil)
	}
}
