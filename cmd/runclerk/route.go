package main

import (
	"context"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/route"
)

// route is what a launcher starts. It reads no flags, since its last arguments may be an agent's.
func (a *app) route() *cobra.Command {
	return &cobra.Command{
		Use:                "route CLIENT DATA PROJECT ARG...",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               takes(4, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			entry := route.Entry{Client: route.Client(args[0]), DataDir: args[1], Root: args[2], Executable: a.executable}
			self := route.ThisProcess(entry.Client)
			action, err := entry.Read(args[3:], self)
			if err != nil {
				return exitError{exitNotRun, err}
			}
			return a.act(cmd.Context(), entry, self, action)
		},
	}
}

func (a *app) act(ctx context.Context, entry route.Entry, self route.Process, action route.Action) error {
	switch action := action.(type) {
	case route.Handover:
		_ = os.Unsetenv(action.Without) // It fails on no system that runclerk runs on.
		return syscall.Exec(action.Argv[0], action.Argv, os.Environ())
	case route.ServeMCP:
		enterProject(entry, os.Getenv("PATH"))
		return syscall.Exec(a.executable, []string{a.executable, "--cd", action.Dir, "mcp"}, os.Environ())
	case route.Command:
		enterProject(entry, action.Path)
		a.stayLocal()
		return exitWith(action.Run(ctx, a.caller()))
	}
	if err := entry.Hook(ctx, os.Stdin, os.Stdout, self); err != nil {
		return exitError{route.ExitBlock, err}
	}
	return nil
}

// enterProject gives this process the data directory that setup used, whatever the client has passed on.
func enterProject(entry route.Entry, path string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); route.IsPrivate(name) {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("RUNCLERK_HOME", entry.DataDir) // Only a NUL fails, and no argument has one.
	_ = os.Setenv("PATH", path)
}
