package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	// openingWait is how long the first request waits for the outcome. The output of a longer command begins that late.
	openingWait = 100 * time.Millisecond
	// newsInterval is how often a command that goes on is looked at, for what it waits for and what it was refused.
	newsInterval = time.Second
	// signalPatience is how long anything but the command itself may keep a signalled caller from ending.
	signalPatience = 2 * time.Second
)

// Shell runs a shell command as if it were the caller's child, and returns its exit code. exec.Cwd is the caller's
// folder, as an absolute path. Where exec has no source, the project is that of this folder.
//
// The process should end once Shell returns, since a read of its stdin may still be waiting. An interrupt that ends
// the command ends the process too, and then Shell does not return.
func (c Caller) Shell(ctx context.Context, exec wire.Exec) int {
	exec.Attached = &events.Attached{Stdin: isStream(c.Stdin), OnePipe: sameFile(c.Stdout, c.Stderr), Umask: unusualUmask()}
	if err := c.locate(&exec); err != nil {
		return c.fail(err)
	}
	exec.ID = events.NewID()
	if !exec.Attached.Stdin || !isReadable(c.Stdin) { // Otherwise the command may be waiting for that input.
		exec.Look.WaitMS = openingWait.Milliseconds()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	job := &job{Caller: c, id: exec.ID, signals: catchSignals(), closed: make(chan wire.SignalName, 2)}
	defer job.signals.release()

	opening, err := job.open(ctx, exec)
	view := opening.View
	if err == nil {
		c.announce(view)
		view, err = job.follow(ctx, opening)
	}
	job.signals.release()
	if errors.Is(err, errSignalled) {
		job.signals.dieIfInterrupted()
		return job.signals.exitCode()
	} else if err != nil {
		return c.fail(err)
	}
	code := cmp.Or(c.Settle(ctx, view), job.exitCode(view.Execution))
	if end := view.Execution.Finished; end.Status == events.Cancelled || end.Signal == string(wire.SignalInterrupt) {
		job.signals.dieIfInterrupted()
	}
	return code
}

// Detach starts a shell command that outlives the caller and has no stdin, and prints its execution's id.
func (c Caller) Detach(ctx context.Context, exec wire.Exec) int {
	if err := c.locate(&exec); err != nil {
		return c.fail(err)
	}
	return c.Work(ctx, true, func() (wire.View, error) { return c.Client.Exec(ctx, exec) })
}

// unusualUmask returns this process's umask, or nil if a command would have that anyway.
func unusualUmask() *fs.FileMode {
	const usual = 0o022
	umask := syscall.Umask(0o077) // It can be read only by setting it.
	syscall.Umask(umask)
	if umask == usual {
		return nil
	}
	return new(fs.FileMode(umask))
}

// locate names the command's folder by its real path, as the sandbox has it.
func (c Caller) locate(exec *wire.Exec) error {
	resolved, err := filepath.EvalSymlinks(exec.Cwd)
	if err != nil {
		return fmt.Errorf("the command cannot start in %s (%w), so nothing was run: go to a folder that exists", exec.Cwd, cmp.Or(errors.Unwrap(err), err))
	}
	if exec.Attached != nil && resolved != exec.Cwd {
		exec.Attached.PWD = exec.Cwd
	}
	if exec.Source.Dir == "" {
		exec.Source = c.Client.Source(exec.Cwd)
	}
	exec.Cwd = resolved
	return nil
}

// A job is an attached command, from its caller's side.
type job struct {
	Caller
	id      string // the one that this process chose; an idempotency key may name another execution
	signals *signals
	closed  chan wire.SignalName // says which stream has lost its reader
}

// errSignalled says that a signal ends the caller, and the command's outcome is not waited for.
var errSignalled = errors.New("signalled")

// open submits the command. A signal meanwhile is kept for it, unless the reply is slow: a command that has been
// admitted by then ends with its caller.
func (j *job) open(ctx context.Context, exec wire.Exec) (wire.Opening, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var opening wire.Opening
	opened := inBackground(func() (err error) {
		opening, err = j.Client.Attach(ctx, exec)
		return err
	})
	select {
	case err := <-opened:
		return opening, err
	case <-j.signals.arrived:
	}
	select {
	case err := <-opened:
		return opening, err
	case <-time.After(signalPatience):
		return wire.Opening{}, errSignalled
	}
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

// follow returns the command's last view, once that is over and all its output is written.
func (j *job) follow(ctx context.Context, opening wire.Opening) (wire.View, error) {
	view := opening.View
	x := view.Execution
	copied := inBackground(func() error { return j.Client.OutputFrom(ctx, opening, j.writer()) })
	passed := inBackground(func() error { return j.passSignals(ctx, x) })
	var fed, ended <-chan error
	if !x.Status.Final() {
		ended = inBackground(func() (err error) {
			view, err = j.attend(ctx, x.ID)
			return err
		})
		if x.ID == j.id && x.Requested.Attached.Stdin {
			fed = inBackground(func() error { return j.feed(ctx) })
		}
	}
	var stalled <-chan time.Time
	for copied != nil || ended != nil {
		var err error
		select {
		case err = <-copied:
			copied = nil
		case err = <-fed:
		case err = <-ended:
			ended = nil
			// What killed the command would have ended a write to a reader that has stalled, too.
			if err == nil && j.signals.caught() && view.Execution.Finished.Signal != "" {
				stalled = time.After(signalPatience)
			}
		case err = <-passed:
			if err == nil { // The signal came too late for the command.
				stalled = time.After(signalPatience)
			}
		case <-stalled:
			err = errSignalled
		}
		if err != nil {
			return wire.View{}, fmt.Errorf("following execution %s: %w", x.ID, err)
		}
	}
	return view, nil
}

// attend waits until the command is over, and says meanwhile what holds it up.
func (j *job) attend(ctx context.Context, id string) (wire.View, error) {
	look := j.Client.Attend
	if id != j.id {
		look = j.Client.Look
	}
	var told news
	for {
		view, err := look(ctx, wire.Look{ID: id, WaitMS: newsInterval.Milliseconds()})
		if err != nil || view.Execution.Status.Final() {
			return view, err
		}
		told.tell(j.Caller, view)
	}
}

// writer returns a function that writes output. Where the reader has gone, the command's own pipe is closed,
// so that it goes on or ends as it would have in a shell.
func (j *job) writer() func(frame.Chunk) error {
	streams := [2]*os.File{j.Stdout, j.Stderr}
	return func(chunk frame.Chunk) error {
		err := CopyTo(streams)(chunk)
		if !errors.Is(err, syscall.EPIPE) {
			return err
		}
		streams[chunk.Stream] = nil
		j.closed <- [2]wire.SignalName{wire.StdoutClosed, wire.StderrClosed}[chunk.Stream]
		return nil
	}
}

// exitCode says what the output did not, and returns the code with which the caller ends.
func (j *job) exitCode(x events.Execution) int {
	if x.Status == events.Cancelled && j.signals.caught() {
		return j.signals.exitCode()
	}
	code := j.conclude(x)
	if x.Finished.Stdout.Dropped+x.Finished.Stderr.Dropped > 0 {
		return ExitNotRun // Whatever reads the output must not take it for whole.
	}
	return code
}
