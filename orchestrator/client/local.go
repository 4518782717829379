package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"golang.org/x/mod/semver"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// ErrNotRunning is the error of a [Local] that may not start a daemon, and finds none.
var ErrNotRunning = errors.New("the daemon is not running")

// The daemon writes lines to its descriptor 3 as it starts: any that begin with ReportProgress,
// then ReportReady or why it cannot start.
const (
	ReportProgress = "progress "
	ReportReady    = "ready"
)

// Local dials the daemon of a data directory.
type Local struct {
	Dir datadir.Dir
	// Executable is the binary to start a daemon from, and Build describes it.
	// With no executable, none is started or replaced.
	Executable string
	Build      wire.Build
	// Progress, if set, is told how far a starting daemon has read the log.
	Progress func(done, total uint64)
}

// Dial implements [Dialer].
func (l Local) Dial(ctx context.Context) (rpc.Peer, error) {
	peer, hello, err := l.connect(ctx)
	if l.Executable == "" {
		return peer, err
	}
	if err == nil && newer(l.Build, hello.Build) {
		// An idle daemon leaves at once. A busy one serves on, and leaves when it is done.
		var leaving bool
		leaving, err = rpc.Call(ctx, peer, wire.OpStop, wire.Stop{WhenIdle: true})
		if leaving || err != nil {
			peer.Conn.Close()
			err = errors.Join(ErrNotRunning, l.AwaitExit(ctx, hello.PID))
		}
	}
	if errors.Is(err, ErrNotRunning) {
		peer, hello, err = l.start(ctx)
	}
	if err == nil && hello.Build.Protocol != wire.Protocol {
		peer.Conn.Close()
		step := "try again once the daemon's tasks end, or run `runclerk stop`"
		if hello.Build.Protocol > wire.Protocol {
			step = "upgrade it, and start it again. For `runclerk mcp`, the user restarts the agent's client, or reconnects its MCP server"
		}
		return peer, fmt.Errorf("the running daemon is runclerk %s, which this runclerk (%s) cannot talk to: %s",
			hello.Build.Version, l.Build.Version, step)
	}
	return peer, err
}

func newer(mine, theirs wire.Build) bool {
	if order := semver.Compare(mine.Version, theirs.Version); order != 0 && semver.IsValid(mine.Version) && semver.IsValid(theirs.Version) {
		return order > 0
	}
	return mine.Time.After(theirs.Time)
}

// AwaitExit returns once the daemon with that process id has let go of the data directory.
func (l Local) AwaitExit(ctx context.Context, pid int) error {
	lock := flock.New(l.Dir.Path(datadir.Lock))
	defer lock.Close()
	for syscall.Kill(pid, 0) == nil {
		if free, err := lock.TryRLock(); free || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

type socket struct{ conn net.Conn }

func (s socket) InProcessConn() (net.Conn, error) { return s.conn, nil }

func (l Local) connect(ctx context.Context) (peer rpc.Peer, hello wire.Hello, err error) {
	conn, err := l.Dir.Dial()
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return peer, hello, ErrNotRunning
	} else if err != nil {
		return peer, hello, fmt.Errorf("connecting to the daemon of %s: %w", l.Dir, err)
	}
	token, err := os.ReadFile(l.Dir.Path(datadir.Token))
	if err != nil {
		conn.Close()
		return peer, hello, fmt.Errorf("the daemon is running but its token is gone, so end that process: %w", err)
	}
	peer.Prefix = wire.API(wire.Local)
	peer.Conn, err = nats.Connect("", nats.InProcessServer(socket{conn}), nats.Token(string(token)), nats.NoReconnect(),
		nats.CustomInboxPrefix(wire.Inbox(wire.Local)), nats.Timeout(patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	clustered := err == nil && peer.Conn.ConnectedClusterName() != ""
	if clustered { // The leader may be on another machine, and die without closing this connection.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	if err == nil {
		if hello, err = rpc.Call(ctx, peer, wire.OpHello, wire.Greet()); err != nil {
			peer.Conn.Close()
		}
	}
	if err != nil && clustered {
		return peer, hello, wire.Errorf(wire.Unavailable, "this node has no leader: its cluster is starting, or has lost its quorum")
	} else if err != nil {
		conn.Close()
		return peer, hello, wire.Errorf(wire.Unavailable, "the daemon of %s does not answer (%v): see %s", l.Dir, err, l.Dir.Path(datadir.Log))
	}
	return peer, hello, nil
}

// start starts a daemon, unless another client does so first.
func (l Local) start(ctx context.Context) (peer rpc.Peer, hello wire.Hello, err error) {
	if l.Dir, err = l.Dir.Create(); err != nil {
		return peer, hello, fmt.Errorf("creating the data directory, which RUNCLERK_HOME can move: %w", err)
	}
	lock := flock.New(l.Dir.Path(datadir.StartLock))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return peer, hello, err
	}
	defer lock.Close()
	peer, hello, err = l.connect(ctx)
	if !errors.Is(err, ErrNotRunning) {
		return peer, hello, err
	}
	if err := l.spawn(ctx); err != nil {
		return peer, hello, err
	}
	peer, hello, err = l.connect(ctx)
	if errors.Is(err, ErrNotRunning) {
		err = wire.Errorf(wire.Unavailable, "the daemon stopped as soon as it started: see %s", l.Dir.Path(datadir.Log))
	}
	return peer, hello, err
}

// spawn returns once the daemon is ready. The daemon inherits no variable, folder or terminal.
func (l Local) spawn(ctx context.Context) error {
	reports, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	defer context.AfterFunc(ctx, func() { reports.Close() })()
	cmd := exec.Command(l.Executable, "daemon")
	cmd.Env, cmd.Dir, cmd.ExtraFiles = []string{"RUNCLERK_HOME=" + string(l.Dir)}, "/", []*os.File{reporter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	reporter.Close()
	if err != nil {
		return fmt.Errorf("starting the daemon: %w", err)
	}
	go cmd.Wait() //nolint:errcheck // This only reaps it.
	var failure []string
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		var done, total uint64
		if lines.Text() == ReportReady {
			return nil
		} else if _, err := fmt.Sscanf(lines.Text(), ReportProgress+"%d %d", &done, &total); err != nil {
			failure = append(failure, lines.Text())
		} else if l.Progress != nil {
			l.Progress(done, total)
		}
	}
	if len(failure) > 0 {
		return errors.New("the daemon cannot start: " + strings.Join(failure, "\n"))
	}
	return wire.Errorf(wire.Unavailable, "the daemon died as it started: see %s", l.Dir.Path(datadir.Log))
}
