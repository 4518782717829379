package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/attach"
)

func (a *app) logs() *cobra.Command {
	var follow bool
	var only string
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Print an execution's exact output: its stdout to stdout, its stderr to stderr",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			streams, ok := map[string][2]*os.File{"": {os.Stdout, os.Stderr}, "stdout": {os.Stdout, nil}, "stderr": {nil, os.Stdout}}[only]
			if !ok {
				return errors.New("--stream must be stdout or stderr")
			}
			ctx := cmd.Context()
			view, err := a.client.Look(ctx, wire.Look{ID: args[0]})
			if err != nil {
				return err
			}
			if follow {
				err = a.caller().Follow(ctx, view.Execution.ID, streams)
				if err == nil {
					view, err = a.client.Look(ctx, wire.Look{ID: view.Execution.ID})
				}
				if err != nil {
					return err
				}
				err = exitWith(a.caller().Settle(ctx, view))
			} else {
				err = a.client.Output(ctx, view.Execution.ID, false, attach.CopyTo(streams), nil)
			}
			if end := view.Execution.Finished; end != nil {
				a.caller().NoteDropped(end)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the execution is over")
	cmd.Flags().StringVar(&only, "stream", "", "print only `stdout` or only stderr, to stdout")
	return cmd
}
