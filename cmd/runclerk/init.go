package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/mcpfront/starter"
	"github.com/runclerk/runclerk/workers/files"
)

const templateVariable = "TASK_MCP_INIT_TEMPLATE_FILE"

func (a *app) init() *cobra.Command {
	opts := starter.Options{OwnTemplate: os.Getenv(templateVariable)}
	cmd := &cobra.Command{
		Use:       "init [rust|vite-react|go]",
		Short:     "Write a starter justfile in this folder",
		Args:      takes(0, 1),
		ValidArgs: []string{"rust", "vite-react", "go"},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				opts.Type = args[0]
			}
			path, err := starter.Write(files.Real(a.path("")), opts)
			if err == nil {
				say("wrote %s; read it, then run `runclerk trust`", path)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&opts.TemplateFile, "template", "", "copy this `FILE` of the project in place of a built-in template")
	return cmd
}
