package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// daemonMemory is where the collector starts to work harder. JetStream's caches give way to it.
const daemonMemory = 80 << 20

func (a *app) daemon() *cobra.Command {
	return &cobra.Command{
		Use:    "daemon",
		Short:  "Be the per-user daemon; other commands start it",
		Hidden: true,
		Args:   takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := os.NewFile(3, "report")
			syscall.CloseOnExec(3)
			err := a.beDaemon(cmd.Context(), report)
			if err != nil {
				fmt.Fprintln(report, err)
			}
			return err
		},
	}
}

func (a *app) beDaemon(ctx context.Context, report *os.File) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	// The daemon may be another's grandchild, and must not create files as that one would.
	syscall.Umask(0o022)
	limitMemory(daemonMemory)
	n, err := a.newNode()
	if err != nil {
		return err
	}
	if err := logTo(n.dir.Path(datadir.Log)); err != nil {
		return err
	}
	var retiring atomic.Bool
	n.lockWait = time.Minute // for a daemon that is still stopping
	n.progress = func(done, total uint64) { fmt.Fprintf(report, "%s%d %d\n", client.ReportProgress, done, total) }
	n.stop = func(ask wire.Stop) bool {
		if retiring.Store(true); ask.WhenIdle && !n.pauseIfIdle(0) {
			return false
		}
		stop()
		return true
	}
	return n.run(ctx, func(ctx context.Context) error {
		stopMetrics, err := n.serveMetrics(n.config.MetricsListen)
		if err != nil {
			return err
		}
		defer stopMetrics()
		fmt.Fprintln(report, client.ReportReady)
		report.Close()
		for ticker := time.NewTicker(time.Second); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-ticker.C:
			}
			quiet := n.config.IdleTimeout.Duration
			if retiring.Load() {
				quiet = 0
			}
			// With its socket deleted, nobody could reach it or stop it.
			if _, err := os.Lstat(n.dir.Path(datadir.Socket)); err != nil || n.pauseIfIdle(quiet) {
				stop()
			}
		}
	})
}

func (n *node) pauseIfIdle(quiet time.Duration) bool {
	o := n.leader.Load()
	return o != nil && o.PauseIfIdle(quiet) // Between two terms, tasks may be running.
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
