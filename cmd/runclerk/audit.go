package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers/files"
)

func (a *app) audit() *cobra.Command {
	return group("audit", "Export and verify the log, and erase what is kept beside it", a.auditExport(), a.auditCheckpoint(), a.auditVerify(), a.auditRebuild(), a.auditErase())
}

func (a *app) auditExport() *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Seal the log, and write its exact lines to stdout",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := bufio.NewWriterSize(os.Stdout, 256<<10)
			progress := terminal.NewProgress(os.Stderr, "exporting")
			defer progress.Close()
			if err := errors.Join(a.client.Export(cmd.Context(), out, progress.Set), out.Flush()); err != nil {
				return fmt.Errorf("the export will not verify: %w", err)
			}
			return nil
		},
	}
}

func (a *app) auditCheckpoint() *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoint",
		Short: "Print a signed checkpoint, to keep where this machine cannot change it",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			bounds, err := client.Call(cmd.Context(), a.client, wire.OpSeal, wire.None{})
			if err == nil {
				_, err = fmt.Print(bounds.Checkpoint)
			}
			return err
		},
	}
}

func (a *app) auditRebuild() *cobra.Command {
	return &cobra.Command{
		Use:   "rebuild",
		Short: "Make the read model anew from the log",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			progress := terminal.NewProgress(os.Stderr, "rebuilding")
			err := a.client.Rebuild(cmd.Context(), progress.Set)
			progress.Close()
			if err == nil {
				say("rebuilt the read model")
			}
			return err
		},
	}
}

func (a *app) auditVerify() *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check an export, with no daemon, or else the live log and its output",
		Args:  takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			node.LimitMemory(node.ScanMemory)
			var checkpoints []string
			for _, path := range paths {
				content, _, err := new(files.Watch).Read(a.path(path))
				if err != nil {
					return err
				}
				checkpoint, err := audit.SavedCheckpoint(content)
				if err != nil {
					return err
				}
				checkpoints = append(checkpoints, checkpoint)
			}
			if len(args) > 0 {
				err = a.verifyExport(args[0], checkpoints)
			} else {
				err = a.verifyStore(cmd.Context(), checkpoints)
			}
			if at, broken := errors.AsType[*events.Break](err); broken {
				return fmt.Errorf("verification failed at %w", at)
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&paths, "checkpoint", nil, "the log must reach the checkpoint in this `FILE`, and agree with it")
	return cmd
}

func (a *app) verifyExport(name string, checkpoints []string) error {
	if name == "-" {
		name = "/dev/stdin"
	}
	file, err := openWithProgress(a.path(name), "verifying")
	if err != nil {
		return err
	}
	verifier := audit.Verifier{Checkpoints: checkpoints}
	err = verifier.Export(file)
	file.Close()
	if err == nil {
		printVerified(verifier.Head(), verifier.PublicKey(), len(checkpoints))
	}
	return err
}

func (a *app) verifyStore(ctx context.Context, checkpoints []string) error {
	progress := terminal.NewProgress(os.Stderr, "verifying")
	verified, err := a.client.Verify(ctx, checkpoints, progress.Set)
	progress.Close()
	for _, found := range verified.Copies {
		printCopy(found)
	}
	if err != nil {
		return err
	}
	printVerified(verified.Head, verified.PublicKey, len(checkpoints))
	out := verified.Output
	var erased string
	if out.Erased > 0 {
		erased = fmt.Sprintf("%d erased, ", out.Erased)
	}
	fmt.Printf("output: %d intact, %d removed by retention, %s%d missing, %d altered\n", out.Intact, out.Removed, erased, len(out.Missing), len(out.Altered))
	if texts := narrate.Texts(verified.Texts); texts != "" {
		fmt.Printf("texts: %s\n", texts)
	}
	for _, id := range verified.Missing() {
		printf("missing: %s\n", id)
	}
	for _, id := range verified.Altered() {
		printf("altered: %s\n", id)
	}
	if len(verified.Missing())+len(verified.Altered()) > 0 {
		return errors.New("verification failed: the log is whole, but the output or the text of the executions above is not what it records")
	}
	return nil
}

func printCopy(found wire.Copy) {
	if found.State == wire.CopyUnchecked {
		printf("node %s: %s, since %s\n", found.Node, found.State, found.Detail)
	} else {
		printf("node %s: %s\n", found.Node, found.State)
	}
}

func printVerified(head events.Head, key string, checkpoints int) {
	printf("ok: %s of log %s\nhead: %s\nkey: %s\n", narrate.Count(head.Seq, "event"), head.Log, head.Hash, key)
	if checkpoints > 0 {
		printf("agrees with %s\n", narrate.Count(checkpoints, "outside checkpoint"))
	}
}
