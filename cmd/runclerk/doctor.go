package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/ops/doctor"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the sandbox, the store, the runners, this project and its clients, and print each fix",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			local := client.New(a, a.lookup)
			defer local.Close()
			return doctor.Check(cmd.Context(), doctor.Config{
				Dir: dir, Executable: a.executable, Client: a.client, Local: local, Source: a.source(), Report: printFinding,
			})
		},
	}
}

func printFinding(f doctor.Finding) {
	fmt.Printf("%-5s %-8s %s\n", f.Verdict, f.Subject, strings.ReplaceAll(terminal.Text(f.Text), "\n", "\n      "))
}
