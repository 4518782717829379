package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// errHelperGone says that the helper died before it was given the command.
var errHelperGone = errors.New("the helper process exited")

var errNoSocket = errors.New("open a socket in the sandbox")

// A helper is the worker's handle on one helper process, or on one lane of a session's. It runs one command at a time.
type helper struct {
	process   *exec.Cmd // nil for a lane
	session   *Session  // nil, except for a lane
	isolated  bool      // it is PID 1 of its own namespaces, and serves the full level
	commands  *channel  // requests and replies
	sockets   *channel  // sockets on the private loopback; a lane has none
	questions *channel  // from the guard, for the judge
	tenants   tenants

	view      *View // what it was last asked to prepare
	private   []string
	broken    bool
	idleSince time.Time
}

func startHelper(isolated bool) (*helper, error) {
	if !isolated {
		return spawnHelper(plainHelper, &syscall.SysProcAttr{Setsid: true})
	}
	attr := &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS |
			unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		AmbientCaps: helperCapabilities(),
	}
	if os.Geteuid() == 0 {
		// Root's project may belong to anyone, so try to map every id to itself.
		all := *attr
		all.UidMappings, all.GidMappings = identityMap("/proc/self/uid_map"), identityMap("/proc/self/gid_map")
		all.GidMappingsEnableSetgroups = true
		all.Credential = &syscall.Credential{Gid: uint32(os.Getegid())} // drops the other groups
		if h, err := spawnHelper(isolatedHelper, &all); err == nil {
			return h, nil
		}
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	return spawnHelper(isolatedHelper, attr)
}

// identityMap maps every id that exists in our own user namespace to itself.
func identityMap(file string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile(file) // with no map the helper fails to start, and the caller falls back
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ranges
}

func spawnHelper(name string, attr *syscall.SysProcAttr) (*helper, error) {
	commands, theirCommands, err := channelPair()
	if err != nil {
		return nil, err
	}
	defer theirCommands.Close()
	sockets, theirSockets, err := channelPair()
	if err != nil {
		return nil, errors.Join(err, commands.file.Close())
	}
	defer theirSockets.Close()
	questions, theirQuestions, err := channelPair()
	if err != nil {
		return nil, errors.Join(err, commands.file.Close(), sockets.file.Close())
	}
	defer theirQuestions.Close()

	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{theirCommands, theirSockets, theirQuestions}, SysProcAttr: attr,
	}
	if err := startWithLongSlack(process); err != nil {
		return nil, errors.Join(err, commands.file.Close(), sockets.file.Close(), questions.file.Close())
	}
	h := &helper{process: process, isolated: name == isolatedHelper, commands: commands, sockets: sockets, questions: questions}
	go h.answerQuestions()
	return h, nil
}

// stop closes the channels and waits. The helper then kills its process tree and exits.
func (h *helper) stop() {
	_ = h.commands.file.Close()
	_ = h.questions.file.Close()
	if h.process != nil {
		_ = h.sockets.file.Close()
		_ = h.process.Wait()
	}
}

// fits reports whether the helper could prepare v. One that has capped its processes cannot undo that.
func (h *helper) fits(v *View) bool {
	if v.Level != events.SandboxFull {
		return !h.isolated
	}
	return h.isolated && (h.view == nil || h.view.Limits.Processes == v.Limits.Processes)
}

func (h *helper) run(ctx context.Context, v *View, private []string, c *Command, largePipes chan struct{}) (result Result, err error) {
	run := request{Op: opRun, Argv: c.Argv, Env: c.Env, Dir: c.Dir, Umask: UsualUmask, Grace: c.Grace}
	if c.Umask != nil {
		run.Umask = *c.Umask
	}
	changed := h.view == nil || !h.view.equal(v) || !slices.Equal(h.private, private)
	if changed || c.Network != nil && h.isolated && h.session == nil {
		prepare := request{Op: opPrepare}
		if changed {
			if err := v.validate(); err != nil {
				return Result{}, err
			}
			h.view, h.private = v.clone(), private
			prepare.View, prepare.Private = v, private
		}
		if err := h.prepare(prepare); err != nil {
			return Result{}, err
		}
		run.Prepared = true
	}

	if c.Network != nil {
		lo := h.loopback()
		env, detach, err := c.Network.Attach(lo)
		if err != nil {
			lo.close()
			return Result{}, fmt.Errorf("connect the sandbox to the network: %w", err)
		}
		defer func() { result.WhenGone(func() { lo.disconnect(detach) }) }()
		run.Env, run.Connect = overrideEnv(c.Env, env...), append(lo.ports(), c.HostPorts...)
	}

	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if h.session != nil {
		run.Command = commandID(h.session.commands.Add(1))
	}
	gone := h.tenants.add(run.Command, c.Judge)
	defer func() {
		if result.gone == nil {
			h.tenants.remove(run.Command)
		}
	}()
	stdio, err := openStreams(c, largePipes, h.session != nil)
	if err != nil {
		return Result{}, err
	}
	fds := stdio.theirs
	if c.Deadline != nil {
		run.Deadline, fds = true, append(slices.Clone(fds), c.Deadline.fd())
	}
	if err := h.commands.send(run, fds...); err != nil {
		h.broken = true
		stdio.abandon()
		return Result{}, fmt.Errorf("%w: %w", errHelperGone, err)
	}
	stdio.start()
	defer stdio.finish()
	answer, err := h.await(ctx, c.Signals)
	if answer.Lingers {
		answer.Result.gone = gone
	}
	return answer.Result, err
}

// loopback returns a new handle on the loopback that the helper's commands see.
func (h *helper) loopback() *loopback {
	switch {
	case !h.isolated:
		return &loopback{open: hostSocket}
	case h.session != nil:
		return &loopback{open: h.session.privateSocket, private: true}
	}
	return &loopback{open: h.privateSocket, private: true}
}

func (h *helper) prepare(r request) error {
	var answer reply
	err := h.commands.send(r)
	if err == nil {
		_, err = h.commands.receive(&answer)
	}
	if err != nil {
		h.broken = true
		return fmt.Errorf("%w: %w", errHelperGone, err)
	}
	return h.errorIn(answer)
}

// await waits for the result of the command that was just sent, and cancels it if ctx ends.
func (h *helper) await(ctx context.Context, signals <-chan syscall.Signal) (reply, error) {
	var sending sync.Mutex
	send := func(r request) {
		sending.Lock()
		defer sending.Unlock()
		_ = h.commands.send(r) // if the helper is gone, receive says so
	}
	defer forwardSignals(signals, func(signal syscall.Signal) { send(request{Op: opSignal, Signal: signal}) })()
	sent := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(sent)
		if errors.Is(context.Cause(ctx), ErrKill) {
			h.commands.file.Close() // the helper kills its tree when it loses the worker
			return
		}
		send(request{Op: opCancel})
	})
	var answer reply
	_, err := h.commands.receive(&answer)
	if !stop() {
		<-sent // A late opCancel could cancel the next command.
	}
	if err != nil || errors.Is(context.Cause(ctx), ErrKill) {
		h.broken = true
		return reply{}, ErrLost
	}
	return answer, h.errorIn(answer)
}

func (h *helper) errorIn(answer reply) error {
	switch {
	case answer.Expired:
		return ErrDeadline
	case answer.MissingPin != "":
		return MissingPinError{answer.MissingPin}
	case answer.Unavailable:
		h.broken = true
		return unavailable(h.view.Level, errors.New(answer.Error))
	case answer.Error != "":
		return errors.New(answer.Error)
	}
	return nil
}

// privateSocket returns a TCP socket in the network namespace of the prepared view.
func (h *helper) privateSocket(family int) (int, error) {
	if err := h.sockets.send(family); err != nil {
		return -1, err
	}
	var answer reply
	fds, err := h.sockets.receive(&answer)
	if err != nil {
		return -1, err
	}
	if len(fds) != 1 {
		return -1, fmt.Errorf("%w: %s", errNoSocket, answer.Error)
	}
	return fds[0], nil
}
