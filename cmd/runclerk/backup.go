package main

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/backup"
)

func (a *app) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the log, the output and the signing key into one file, while tasks go on",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := a.path(args[0])
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			progress := terminal.NewProgress(os.Stderr, "backing up")
			count, err := backup.WriteFile(ctx, a.client, path, progress.Set)
			progress.Close()
			if err != nil {
				return err
			}
			say("backed up %s to %s; it holds the signing key, so keep it private", narrate.Count(count, "event"), path)
			return nil
		},
	}
}

func (a *app) restore() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data directory from a backup",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := openWithProgress(a.path(args[0]), "restoring")
			if err != nil {
				return err
			}
			defer file.Close()
			dir, err := a.dataDir()
			if err == nil {
				dir, err = dir.Create()
			}
			if err != nil {
				return err
			}
			restored, err := node.Restore(cmd.Context(), dir, file)
			file.Close()
			if err != nil {
				return err
			}
			say("restored %s into %s", narrate.Count(restored.Events, "event"), dir)
			if restored.Lost > 0 {
				say("marked as lost, since each may have run after the backup: %s", narrate.Count(restored.Lost, "open execution"))
			}
			return nil
		},
	}
}

// A progressFile draws a bar as it is read.
type progressFile struct {
	file       *os.File
	progress   *terminal.Progress
	read, size uint64
}

func openWithProgress(path, label string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &progressFile{file: file, progress: terminal.NewProgress(os.Stderr, label), size: uint64(info.Size())}, nil
}

func (f *progressFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.read += uint64(n)
	f.progress.Set(f.read, f.size)
	return n, err
}

func (f *progressFile) Close() error {
	f.progress.Close()
	return f.file.Close()
}
