package node

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A Daemon is the node of one user, which their commands start when they need it.
type Daemon struct {
	Host Host
	// Report takes the lines that [client.Local] waits for. It is closed once the daemon is ready.
	Report io.WriteCloser
	// Stopping is called when the daemon begins to stop although its context has not ended.
	Stopping func()
}

// Run serves until ctx ends, a client stops the daemon, or it has been idle for its idle_timeout.
// It takes over the process's stderr, for the daemon's log.
func (d Daemon) Run(ctx context.Context) error {
	// Do not create files with the umask of whichever process started the daemon.
	syscall.Umask(0o022)
	LimitMemory(daemonMemory)
	if err := logTo(d.Host.Dir.Path(datadir.Log)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := func() {
		cancel()
		d.Stopping()
	}
	var retiring atomic.Bool // It has been asked to stop, and will as soon as it is idle.
	n := newNode(d.Host, d.Host.machineConfig())
	n.lockWait = time.Minute // for a daemon that is still stopping
	n.progress = func(done, total uint64) { fmt.Fprintf(d.Report, "%s%d %d\n", client.ReportProgress, done, total) }
	n.stop = func(request wire.Stop) bool {
		retiring.Store(true)
		if request.WhenIdle && !n.pauseIfIdle(0) {
			return false
		}
		stop()
		return true
	}
	return n.run(ctx, func(ctx context.Context) error {
		stopMetrics, err := n.serveMetrics()
		if err != nil {
			return err
		}
		defer stopMetrics()
		fmt.Fprintln(d.Report, client.ReportReady)
		d.Report.Close()
		n.stopWhenUnused(ctx, &retiring, stop)
		return nil
	})
}

// stopWhenUnused calls stop once the daemon is idle or cannot be reached. It returns when ctx ends.
func (n *node) stopWhenUnused(ctx context.Context, retiring *atomic.Bool, stop func()) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		quiet := n.host.Config.IdleTimeout.Duration
		if retiring.Load() {
			quiet = 0
		}
		// With its socket deleted, nobody could reach it or stop it.
		_, err := os.Lstat(n.host.Dir.Path(datadir.Socket))
		if err != nil || n.pauseIfIdle(quiet) {
			stop()
		}
	}
}

// pauseIfIdle stops taking work if there has been none for the quiet time, and reports whether it did.
func (n *node) pauseIfIdle(quiet time.Duration) bool {
	o := n.leader.Load()
	return o != nil && !n.sessionsNeedIt(quiet) && o.PauseIfIdle(quiet) // Between two terms, tasks may be running.
}

// sessionsNeedIt reports whether the daemon must stay for a session. With no quiet time it has been
// asked to make way, and stays only for one that has processes.
func (n *node) sessionsNeedIt(quiet time.Duration) bool {
	if n.worker == nil || !n.worker.HasSessions() {
		return false
	}
	return quiet > 0 || slices.ContainsFunc(n.worker.Sessions(), func(s wire.LiveSession) bool { return s.Processes > 0 })
}

// logTo sends messages, and a crash, to a file. It starts the file afresh once that is large.
func logTo(path string) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > 4<<20 {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	return unix.Dup2(int(file.Fd()), unix.Stderr)
}

// Stop asks the daemon or server of a data directory to stop, and waits for it to exit. It does not wait if the stop is
// put off until the daemon is idle. With none running, the error is [client.ErrNotRunning].
func Stop(ctx context.Context, dir datadir.Dir, request wire.Stop) error {
	local := client.Local{Dir: dir}
	peer, err := local.Dial(ctx)
	if err != nil {
		return err
	}
	defer peer.Conn.Close()
	hello, err := rpc.Call(ctx, peer, wire.OpHello, wire.Greet())
	if err != nil {
		return err
	}
	stopping, err := rpc.Call(ctx, peer, wire.OpStop, request)
	switch {
	case err == nil && !stopping:
		return nil
	case err != nil && !peer.Conn.IsClosed(): // A connection that closes before the reply means the same as the reply.
		return err
	}
	return local.AwaitExit(ctx, hello.PID)
}
