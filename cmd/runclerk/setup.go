package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) setup() *cobra.Command {
	var yes, remove bool
	cmd := &cobra.Command{
		Use:   "setup [CLIENT...]",
		Short: "Open this project to your agents, in the sandbox and on the record, after one review",
		Long: "Open this project to your agents, in the sandbox and on the record, after one review.\n\n" +
			"It proposes a runclerk.toml, and connects the clients that are named, or else those that it finds: claude,\n" +
			"codex, gemini, cursor and vscode. The first three also get their own shell routed through exec.",
		RunE: func(cmd *cobra.Command, names []string) error {
			a.stayLocal()
			project, err := a.openSetup(cmd.Context(), !yes && terminal.Is(os.Stdin))
			if err != nil {
				return err
			}
			if remove {
				return takeBack(project, names)
			}
			return a.setUp(cmd.Context(), project, names, yes)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&remove, "remove", false, "take back what setup added: for the clients named, or else all of it")
	return cmd
}

func (a *app) openSetup(ctx context.Context, interactive bool) (*setup.Project, error) {
	dir, err := a.dataDir()
	if err != nil {
		return nil, err
	}
	source := a.source()
	source.Chosen, source.Safe = true, true
	review, err := a.reviewInSandbox(ctx, source, interactive)
	if err != nil {
		return nil, err
	}
	return setup.Open(setup.Options{DataDir: dir, Executable: a.executable, Source: source, Review: review})
}

func (a *app) setUp(ctx context.Context, project *setup.Project, names []string, yes bool) error {
	plan, err := project.Plan(names)
	if err != nil {
		return err
	}
	// The review is of the files as they are, so the proposal is written first, and taken back unless it is accepted.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := plan.Propose(); err != nil {
		return err
	}
	decided := make(chan error, 1)
	go func() { decided <- a.reviewSetup(ctx, project.Source, plan, yes) }()
	select {
	case err = <-decided:
	case <-ctx.Done():
		err = exitError{exitInterrupted, errors.New("nothing was set up")}
	}
	if err != nil {
		return errors.Join(err, plan.Withdraw())
	}
	if err := plan.Connect(); err != nil {
		return err
	}
	for _, line := range plan.Next {
		say("%s", line)
	}
	return errors.Join(plan.Problems...)
}

// reviewSetup shows the project's config and the edits to the clients' files, asks once, and trusts.
func (a *app) reviewSetup(ctx context.Context, source wire.Source, plan *setup.Plan, yes bool) error {
	review, err := client.Call(ctx, a.client, wire.OpReview, source)
	if err != nil {
		return err
	}
	if review.Trusted && len(plan.Edits()) == 0 {
		say("%s is set up already", review.Workdir)
		return nil
	}
	words, err := a.printTrustReview(ctx, source, review, false)
	if err != nil {
		return err
	}
	printEdits("Setup will", plan.Edits())
	for _, note := range plan.Notes {
		say("%s", note)
	}
	if err := a.confirm(yes, words.Question, "nothing was set up"); err != nil {
		return err
	}
	if _, err := client.Call(ctx, a.client, wire.OpTrust, wire.Trust{Source: source, Config: review.Config}); err != nil {
		return err
	}
	say("set up %s", review.Workdir)
	return nil
}

func takeBack(project *setup.Project, names []string) error {
	made, err := project.Remove(names)
	printEdits("Took back what setup added", made)
	if len(made) == 0 && err == nil {
		say("setup has added nothing here")
	}
	return err
}

func printEdits(heading string, list []edits.Edit) {
	if len(list) > 0 {
		printf("\n%s:\n", heading)
	}
	for _, edit := range list {
		printf("  %s %s (%s)\n", edit.Verb(), edit.Path, edit.Purpose)
	}
}
