package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) trust() *cobra.Command {
	var yes bool
	var stored storedFlags
	var shown reviewFlags
	cmd := &cobra.Command{
		Use:   "trust [DIR]",
		Short: "Review a project's tasks and grants, and let agents run them",
		Args:  takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, source := cmd.Context(), a.source(args...)
			source.Chosen, source.Safe = len(args) > 0, true
			source = stored.apply(source)
			review, err := a.review(ctx, source, !yes && shown.file == "" && terminal.Is(os.Stdin))
			if err != nil {
				return err
			}
			if shown.file != "" {
				return printPages(a.configReader(ctx, source, review), shown.file)
			}
			words, err := a.printTrustReview(ctx, source, review, shown.all)
			if err != nil {
				return err
			}
			if review.Trusted {
				say("%s is trusted already", review.Workdir)
				return nil
			}
			if err := a.confirm(yes, words.Question, "nothing was trusted"); err != nil {
				return err
			}
			if _, err := client.Call(ctx, a.client, wire.OpTrust, wire.Trust{Source: source, Config: review.Config, All: shown.all}); err != nil {
				return err
			}
			say("trusted %s; %s", review.Workdir, narrate.AfterTrust(review))
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	shown.addTo(cmd)
	stored.addTo(cmd)
	cmd.Flags().StringVar(&stored.snapshot, "snapshot", "", "with --project: review the stored snapshot of this `DIGEST`, and not the pushed one")
	return cmd
}

func (a *app) printTrustReview(ctx context.Context, source wire.Source, review wire.Review, all bool) (narrate.Review, error) {
	status, err := client.Call(ctx, a.client, wire.OpStatus, wire.None{})
	if err != nil {
		return narrate.Review{}, err
	}
	words := narrate.TrustReview(review, status.WeakestSandbox())
	return words, printReview(words, all, a.configReader(ctx, source, review))
}

// configReader returns a way to read what a review leaves out.
func (a *app) configReader(ctx context.Context, source wire.Source, review wire.Review) func(wire.Reading) (wire.Page, error) {
	return func(reading wire.Reading) (wire.Page, error) {
		return client.Call(ctx, a.client, wire.OpReadConfig, wire.ReadConfig{Reading: reading, Source: source, Config: review.Config})
	}
}

// storedFlags name a project on a team server, for someone who has no checkout of it.
type storedFlags struct{ project, snapshot string }

func (f *storedFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.project, "project", "", "the project of this `NAME` on the team server, and not the one in a folder")
}

func (f *storedFlags) apply(local wire.Source) wire.Source {
	if *f == (storedFlags{}) {
		return local
	}
	return wire.Source{Project: f.project, Snapshot: f.snapshot, Justfile: local.Env["TASK_MCP_JUSTFILE"], Env: local.Env, Safe: local.Safe}
}

// review first settles with the person whatever would make the first run fail.
func (a *app) review(ctx context.Context, source wire.Source, interactive bool) (wire.Review, error) {
	review, err := a.reviewInSandbox(ctx, source, interactive)
	if err != nil || review.Trusted || review.NetworkSet || source.Named() {
		return review, err
	}
	added, err := a.offerRegistries(review.Workdir, interactive)
	if err != nil || !added {
		return review, err
	}
	return client.Call(ctx, a.client, wire.OpReview, source)
}

// reviewInSandbox offers the ways out if the sandbox, in which config is read, cannot start.
func (a *app) reviewInSandbox(ctx context.Context, source wire.Source, interactive bool) (wire.Review, error) {
	review, err := client.Call(ctx, a.client, wire.OpReview, source)
	if !wire.Is(err, wire.NoSandbox) || a.client.Team() {
		return review, err
	}
	if err := a.offerLandlock(ctx, err, interactive); err != nil {
		return review, err
	}
	return client.Call(ctx, a.client, wire.OpReview, source)
}

func (a *app) untrust() *cobra.Command {
	var stored storedFlags
	cmd := &cobra.Command{
		Use:   "untrust [DIR]",
		Short: "Withdraw all trust from a project, and reject its executions that have not started",
		Args:  takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			was, err := client.Call(cmd.Context(), a.client, wire.OpUntrust, stored.apply(a.source(args...)))
			if err == nil && was.Trusted {
				say("%s is no longer trusted", was.Workdir)
			} else if err == nil {
				say("%s was not trusted", was.Workdir)
			}
			return err
		},
	}
	stored.addTo(cmd)
	return cmd
}
