package orchestrator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// review shows the project as it would be once trusted, without running any of its code.
func (o *Orchestrator) review(ctx context.Context, c caller, source wire.Source) (r wire.Review, err error) {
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
	for i, recipe := range v.policy.Recipes() {
		t := v.policy.Open[i]
		terms := v.policy.Terms(t)
		r.Tasks = append(r.Tasks, wire.ReviewedTask{
			Recipe: recipe, Grants: terms.Grants, Concurrency: terms.Concurrency, Pool: terms.Pool, Warnings: policy.Warnings(t, terms.Grants),
		})
	}
	last := o.lastTrust(v)
	r.Changed, r.Files = last != nil, compare(last, v.files)
	if last == nil {
		return r, nil
	}
	before, err := o.Store.Private.Config(ctx, last.Config)
	if err != nil && !errors.Is(err, store.ErrGone) {
		return r, err
	}
	for i, f := range r.Files {
		if f.Change != "" { // With the old bytes gone, the whole file shows as new.
			r.Files[i].Diff = diff(f.Path, contentOf(before, f.Path), contentOf(v.Files, f.Path))
		}
	}
	return r, nil
}

// lastTrust returns the config that an untrusted project was last trusted with, or nil.
func (o *Orchestrator) lastTrust(v visit) *events.Trusted {
	if trusts := o.trusts(v.Project); v.trust == 0 && len(trusts) > 0 {
		return trusts[len(trusts)-1].Trusted
	}
	return nil
}

// compare lists the files, and how each differs from the last trusted config if there is one.
func compare(last *events.Trusted, files []events.File) (reviewed []wire.ReviewedFile) {
	before := map[string]events.File{}
	if last != nil {
		for _, f := range last.Files {
			before[f.Path] = f
		}
	}
	for _, f := range files {
		file := wire.ReviewedFile{File: f}
		if old, known := before[f.Path]; last != nil && f.Role != events.RoleData && old != f {
			if file.Change = "added"; known {
				file.Change = "edited"
			}
		}
		delete(before, f.Path)
		reviewed = append(reviewed, file)
	}
	for _, f := range before {
		if f.Role != events.RoleData {
			reviewed = append(reviewed, wire.ReviewedFile{File: f, Change: "removed"})
		}
	}
	slices.SortFunc(reviewed, func(a, b wire.ReviewedFile) int { return tree.ByPath(a.File, b.File) })
	return reviewed
}

func contentOf(files []wire.ConfigFile, path string) []byte {
	if i := slices.IndexFunc(files, func(f wire.ConfigFile) bool { return f.Path == path }); i >= 0 {
		return files[i].Content
	}
	return nil
}

func diff(path string, before, after []byte) string {
	if bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0 {
		return "(not text)\n"
	}
	return udiff.Unified("trusted/"+path, "now/"+path, string(before), string(after))
}

// untrusted returns the refusal for config that a person has yet to trust.
func (o *Orchestrator) untrusted(v visit) error {
	const shown = 12
	last := o.lastTrust(v)
	var paths []string
	for _, f := range compare(last, v.files) {
		if f.Role != events.RoleData && (last == nil || f.Change != "") {
			paths = append(paths, f.Path)
		}
	}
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

func (o *Orchestrator) trust(ctx context.Context, c caller, cmd wire.Trust) (info wire.ProjectInfo, err error) {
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
	if _, err := events.Encode(trusted); err != nil {
		return info, wire.Errorf(wire.LimitExceeded, "%s has too many config files (%d): %v", v.Root, len(v.files), err)
	}
	if err := o.Store.Room(store.Command); err != nil {
		return info, err
	}
	if err := o.Store.Private.SaveConfig(ctx, v.Digest, v.Files); err != nil {
		return info, err
	}
	info.Trusted = true
	return info, o.decide(store.Command, func(s *schedule.State, now time.Time) error {
		return s.Record(now, c.actor, v.Project, trusted)
	})
}

// untrust returns how the project stood before.
func (o *Orchestrator) untrust(ctx context.Context, c caller, source wire.Source) (wire.ProjectInfo, error) {
	info := wire.ProjectInfo{Project: source.Project, Workdir: source.Project}
	if source.Project != "" { // On a team server this must work with no worker, and with no snapshot.
		if _, err := o.blobsOf(c, source.Project); err != nil {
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
	return info, o.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		if info.Trusted = len(s.Trusts(info.Project)) > 0; info.Trusted {
			s.Untrust(now, c.actor, info.Project)
		}
		return nil
	})
}

// reviewPage is where the console lists what waits for a person.
const reviewPage = "/review"

func (o *Orchestrator) orInConsole() string {
	if o.ConsoleURL == "" {
		return ""
	}
	return " (or open " + o.ConsoleURL + reviewPage + ")"
}
