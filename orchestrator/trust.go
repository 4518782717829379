package orchestrator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// review shows the project as it would be once trusted, without running any of its code.
func (o *Orchestrator) review(ctx context.Context, c access.Caller, source wire.Source) (r wire.Review, err error) {
	v, err := o.visit(ctx, c, source, false)
	if err == nil {
		v.policy, err = v.policyFor(true)
	}
	if err != nil {
		return r, err
	}
	r = wire.Review{
		ProjectInfo: v.info(), Config: v.Digest, Runners: v.Catalog.Runners, Hidden: len(v.Catalog.Tasks) - len(v.policy.Open),
		Defaults: v.file.Defaults.Terms().Grants, Install: v.file.Install.Terms().Grants, NetworkSet: v.file.NetworkSet(),
		Problems: append(v.policy.Problems(), v.policy.Strays()...),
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
	for i, recipe := range v.policy.Recipes() {
		t := v.policy.Open[i]
		terms := v.policy.Terms(t)
		r.Tasks = append(r.Tasks, wire.ReviewedTask{
			Recipe: recipe, Grants: terms.Grants, Concurrency: terms.Concurrency, Pool: terms.Pool, Warnings: policy.Warnings(t, terms.Grants),
		})
	}
	r.Changed = o.lastTrust(v) != nil
	for _, f := range v.files {
		if f.Role == events.RoleData || r.Trusted {
			r.Files = append(r.Files, f)
		}
	}
	summary, err := o.summarizeConfig(ctx, v)
	r.Changes = summary.Changes
	return r, err
}

// compareConfig returns what a person has yet to trust of a project's config.
func (o *Orchestrator) compareConfig(ctx context.Context, v visit) (review.Comparison, error) {
	if v.trust > 0 {
		return review.Comparison{}, nil
	}
	last := o.lastTrust(v)
	if last == nil {
		return review.Config(nil, nil, withoutSecrets(v.Files, v.Catalog.Steering)), nil
	}
	before, err := o.Store.Private.Config(ctx, last.Config)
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

func (o *Orchestrator) summarizeConfig(ctx context.Context, v visit) (review.Summary, error) {
	comparison, err := o.compareConfig(ctx, v)
	if err != nil {
		return review.Summary{}, err
	}
	return comparison.Summarize(ctx)
}

func (o *Orchestrator) readConfig(ctx context.Context, c access.Caller, read wire.ReadConfig) (wire.Page, error) {
	v, err := o.visit(ctx, c, read.Source, false)
	if err != nil {
		return wire.Page{}, err
	}
	if v.Digest != read.Config {
		return wire.Page{}, wire.Errorf(wire.Conflict, "the config of %s changed while it was being read: review it again", v.Root)
	}
	comparison, err := o.compareConfig(ctx, v)
	if err != nil {
		return wire.Page{}, err
	}
	return comparison.Read(ctx, read.Reading)
}

// lastTrust returns the config that an untrusted project was last trusted with, or nil.
func (o *Orchestrator) lastTrust(v visit) *events.Trusted {
	if trusts := o.trusts(v.Project); v.trust == 0 && len(trusts) > 0 {
		return trusts[len(trusts)-1].Trusted
	}
	return nil
}

// changedPaths returns the files that define tasks and differ from the last trusted config, which may be nil.
func changedPaths(last *events.Trusted, now []events.File) (paths []string) {
	var before []events.File
	if last != nil {
		before = last.Files
	}
	count := map[events.File]int{}
	for _, f := range slices.Concat(before, now) {
		count[f]++
	}
	for f, n := range count {
		if n == 1 && f.Role != events.RoleData {
			paths = append(paths, f.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// untrusted returns the refusal for config that a person has yet to trust.
func (o *Orchestrator) untrusted(v visit) error {
	const shown = 12
	last := o.lastTrust(v)
	paths := changedPaths(last, v.files)
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	what := "is not trusted"
	if last != nil {
		what = "is not trusted as it is now: it has changed since it was"
	}
	if len(paths) > 0 {
		what += ". Files to review: " + strings.Join(paths, ", ")
	}
	if v.source.Snapshot != "" {
		return wire.Errorf(wire.Untrusted, "the config of %s %s. Nothing was run. Ask the user to have a reviewer run: %s%s",
			v.Project, what, v.source.TrustCommand(v.Root), o.orInConsole())
	}
	return wire.Errorf(wire.Untrusted, "the config of %s %s. Nothing was run. Ask the user to review it in their own terminal with: %s", v.Root, what, v.source.TrustCommand(v.Root))
}

func (o *Orchestrator) trust(ctx context.Context, c access.Caller, cmd wire.Trust) (info wire.ProjectInfo, err error) {
	v, err := o.open(ctx, c, cmd.Source, false)
	if err != nil {
		return info, err
	}
	if v.Digest != cmd.Config {
		return info, wire.Errorf(wire.Conflict, "the config of %s changed while it was being reviewed, so nothing was trusted: run `runclerk trust` again", v.Root)
	}
	if info = v.info(); info.Trusted {
		return info, nil
	}
	trusted := &events.Trusted{Dir: v.Root, Config: v.Digest, Files: v.files, Snapshot: v.source.Snapshot}
	if !cmd.All {
		summary, err := o.summarizeConfig(ctx, v)
		if err != nil {
			return info, err
		}
		for _, change := range summary.Rest {
			trusted.Omitted = append(trusted.Omitted, change.Path())
		}
	}
	if _, err := events.Encode(trusted); err != nil {
		return info, wire.Errorf(wire.LimitExceeded, "%s has too many config files (%d): %v", v.Root, len(v.files), err)
	}
	if err := o.Store.Room(store.Command); err != nil {
		return info, err
	}
	if err := o.Store.Private.SaveConfig(ctx, v.Digest, withoutSecrets(v.Files, v.Catalog.Steering)); err != nil {
		return info, err
	}
	info.Trusted = true
	return info, o.core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		if err := s.ClaimName(now, c.Actor, v.source); err != nil {
			return err
		}
		return s.Record(now, c.Actor, v.Project, trusted)
	})
}

// untrust returns how the project stood before.
func (o *Orchestrator) untrust(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	info := wire.ProjectInfo{Project: source.Project, Workdir: source.Project}
	if source.Project != "" { // On a team server this must work with no worker, and with no snapshot.
		if _, err := o.namedBlobs(c, source.Project, source.Naming); err != nil {
			return info, err
		}
	} else {
		source.Safe = true // A person who withdraws trust wants none of the project's code run.
		v, err := o.visit(ctx, c, source, false)
		if err != nil {
			return info, err
		}
		info = v.info()
	}
	return info, o.core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		if info.Trusted = len(s.Trusts(info.Project)) > 0; info.Trusted {
			s.Untrust(now, c.Actor, info.Project)
		}
		return nil
	})
}

// reviewPage is where the console lists what waits for a person.
const reviewPage = "/review"

// reviewURL returns where a person can review and approve, or "" if there is no console.
func (c Config) reviewURL() string {
	if c.ConsoleURL == "" {
		return ""
	}
	return c.ConsoleURL + reviewPage
}

func (o *Orchestrator) orInConsole() string {
	if o.ConsoleURL == "" {
		return ""
	}
	return " (or open " + o.ConsoleURL + reviewPage + ")"
}
