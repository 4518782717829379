package projects

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// visitToReview visits a project as it would be once trusted. Code that nobody has read must not shape what
// a person is shown, so none is run.
func (svc *Service) visitToReview(ctx context.Context, c access.Caller, source wire.Source) (Visit, error) {
	source.Safe, source.ForShell = true, false
	v, err := svc.visit(ctx, c, source, false)
	if err == nil {
		v.Policy, err = v.policyIfTrusted()
	}
	return v, err
}

// Review shows the project as it would be once trusted, without running any of its code.
func (svc *Service) Review(ctx context.Context, c access.Caller, source wire.Source) (r wire.Review, err error) {
	v, err := svc.visitToReview(ctx, c, source)
	if err != nil {
		return r, err
	}
	r = wire.Review{
		ProjectInfo: v.info(), Config: v.Digest, Runners: v.Catalog.Runners, Hidden: v.Policy.Closed(),
		Defaults: v.PolicyFile.Defaults.Terms().Grants, Install: v.PolicyFile.Install.Terms().Grants, NetworkSet: v.PolicyFile.NetworkSet(),
		Problems: append(v.Policy.Problems(), v.Policy.Strays()...),
	}
	if v.RepoAbove != "" {
		r.Problems = append(r.Problems, "tasks can read all of "+v.RepoAbove+", the git repository above this project, with its ignored files such as .env")
	}
	for _, s := range v.Catalog.Steering {
		warning := fmt.Sprintf("every edit to %s needs a review, since %s.", s.Path, strings.Join(s.Reasons, ", and "))
		if len(s.Lines) > 0 {
			warning += " Its other lines may hold secrets, and are not shown."
		}
		r.Problems = append(r.Problems, warning)
	}
	for i, listed := range v.Policy.ListedTasks() {
		t := v.Policy.Open[i]
		terms := v.Policy.Terms(t)
		r.Tasks = append(r.Tasks, wire.ReviewedTask{
			ListedTask: listed, Grants: terms.Grants, Concurrency: terms.Concurrency, Pool: terms.Pool, Warnings: policy.Warnings(t, terms.Grants),
		})
	}
	if terms, open := v.Policy.ExecTerms(); open {
		r.Exec = &wire.ReviewedTask{
			ListedTask: wire.ListedTask{Name: "exec", Approval: terms.Approval != ""},
			Grants:     terms.Grants, Concurrency: terms.Concurrency, Pool: terms.Pool, Warnings: policy.Warnings(new(wire.Task), terms.Grants),
		}
	}
	r.Changed = svc.lastTrust(v) != nil
	for _, f := range v.Digests {
		if f.Role == events.RoleData || r.Trusted {
			r.Files = append(r.Files, f)
		}
	}
	summary, err := svc.summarizeConfig(ctx, v)
	r.Changes = summary.Changes
	return r, err
}

// compareConfig returns what a person has yet to trust of a project's config.
func (svc *Service) compareConfig(ctx context.Context, v Visit) (review.Comparison, error) {
	if v.Reviewed() {
		return review.Comparison{}, nil
	}
	last := svc.lastTrust(v)
	if last == nil {
		return review.Config(nil, nil, withoutSecrets(v.Files, v.Catalog.Steering)), nil
	}
	before, err := svc.Store.Private.Config(ctx, last.Config)
	if err != nil && !errors.Is(err, store.ErrGone) {
		return review.Comparison{}, err
	}
	// All that steers is shown each time, and nothing of what a dotenv file held before.
	before = slices.DeleteFunc(before, func(f wire.ConfigFile) bool {
		return slices.ContainsFunc(v.Catalog.Steering, func(s wire.Steering) bool { return s.Path == f.Path })
	})
	return review.Config(last, before, withoutSecrets(v.Files, v.Catalog.Steering)), nil
}

// withoutSecrets returns the files with only those lines of each dotenv file that need trust.
func withoutSecrets(files []wire.ConfigFile, steering []wire.Steering) []wire.ConfigFile {
	files = slices.Clone(files)
	for _, s := range steering {
		i := slices.IndexFunc(files, func(f wire.ConfigFile) bool { return f.Path == s.Path && f.Role == events.RoleOverride })
		if i < 0 || len(s.Lines) == 0 {
			continue
		}
		var kept []byte
		for at, line := range bytes.SplitAfter(files[i].Content, []byte("\n")) {
			if _, steers := slices.BinarySearch(s.Lines, at); steers {
				kept = append(kept, line...)
			}
		}
		files[i].Content = kept
	}
	return files
}

func (svc *Service) summarizeConfig(ctx context.Context, v Visit) (review.Summary, error) {
	comparison, err := svc.compareConfig(ctx, v)
	if err != nil {
		return review.Summary{}, err
	}
	return comparison.Summarize(ctx)
}

// ReadConfig returns a page of what a person has yet to trust.
func (svc *Service) ReadConfig(ctx context.Context, c access.Caller, read wire.ReadConfig) (wire.Page, error) {
	v, err := svc.visitToReview(ctx, c, read.Source)
	if err != nil {
		return wire.Page{}, err
	}
	if v.Digest != read.Config {
		return wire.Page{}, wire.Errorf(wire.Conflict, "the config of %s changed while it was being read: review it again", v.Root)
	}
	comparison, err := svc.compareConfig(ctx, v)
	if err != nil {
		return wire.Page{}, err
	}
	return comparison.Read(ctx, read.Reading)
}
