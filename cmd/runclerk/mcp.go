package main

import (
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/docs"
	"github.com/runclerk/runclerk/mcpfront"
	"github.com/runclerk/runclerk/ops/route"
)

func (a *app) mcp() *cobra.Command {
	var safe bool
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve MCP over stdio; this is the command for your client's config",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			debug.SetGCPercent(400) // The heap is tiny, and the SDK allocates much for each call.
			dir, _ := a.dataDir()   // If there is none, each call says so.
			server, err := mcpfront.New(mcpfront.Config{
				Client: a.client, Version: a.build.Version, Dir: a.path(""), Safe: safe,
				Guide: docs.ExecutionModel, Template: os.Getenv(templateVariable),
				Session: route.ServerSession(string(dir)),
			})
			if err != nil {
				return err
			}
			return server.ServeStdio(ctx, os.Stdin, os.Stdout)
		},
	}
	cmd.Flags().BoolVar(&safe, "safe", false, "run no project code: resources work without trust, and nothing can be run or installed")
	return cmd
}
