package snapshots

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// Payer returns the terms on which an actor stores snapshots.
func (svc *Service) Payer(ctx context.Context, actor string) blobs.Payer {
	return blobs.Payer{Actor: actor, Quota: svc.quota, Pinned: svc.pins(ctx, keepPushed), Retention: svc.Retention}
}

func (svc *Service) quota(has int64) int64 {
	return min(svc.Quota, disk.Share(string(svc.Store.Dir), has))
}

// A result is the snapshot of the files that an open execution changed, as its worker has offered it.
type result struct{ project, snapshot string }

// resultOf returns the execution whose changed files a worker is sending, if it runs such a one.
func resultOf(r core.Reader, c access.Caller, id, project string) (events.Execution, bool) {
	x, running := r.RunningOn(c.Principal, id)
	return x, running && x.Requested.Project == project
}

// uploader returns who pays for an upload. What a task changed is charged to whoever asked for the
// task, or one actor could use up the quota of a worker that serves all.
func (svc *Service) uploader(ctx context.Context, c access.Caller, execution, project string) blobs.Payer {
	actor := c.Actor
	svc.Core.Read(func(r core.Reader) {
		if x, ok := resultOf(r, c, execution, project); ok {
			actor = x.Actor
		}
	})
	return svc.Payer(ctx, actor)
}

// pinResult keeps the changed files that a worker offers, until their execution is over.
func (svc *Service) pinResult(c access.Caller, offer wire.Offer) {
	svc.Core.Read(func(r core.Reader) {
		if _, ok := resultOf(r, c, offer.Execution, offer.Project); ok {
			maps.DeleteFunc(svc.results, func(id string, _ result) bool { return !r.IsOpen(id) })
			svc.results[offer.Execution] = result{offer.Project, offer.Root.String()}
		}
	})
}

// A pushedRule says whether a project's pushed snapshot is pinned.
type pushedRule bool

const (
	keepPushed pushedRule = true
	freePushed pushedRule = false
)

// pins returns the snapshots that nothing may delete: those of unfinished executions, those that
// reviews are compared with, and those that wait for a review.
func (svc *Service) pins(ctx context.Context, rule pushedRule) blobs.Pins {
	return func(project string) (roots []wire.Digest, err error) {
		snapshots, err := svc.awaitingTrust(ctx, project)
		svc.Core.Read(func(r core.Reader) {
			snapshots = slices.Concat(snapshots, r.Pinned(project), svc.Trusts.Pinned(project), svc.Reviews.Pinned(project))
			if pushed := svc.pushes[project]; pushed != nil && rule == keepPushed {
				snapshots = append(snapshots, pushed.Snapshot)
			}
			for id, offered := range svc.results {
				if offered.project == project && r.IsOpen(id) {
					snapshots = append(snapshots, offered.snapshot)
				}
			}
		})
		for _, snapshot := range snapshots {
			if root, err := wire.ParseDigest(snapshot); err == nil { // A folder on this machine has none.
				roots = append(roots, root)
			}
		}
		return roots, err
	}
}

// awaitingTrust returns the last snapshot for which each token has been told to find a reviewer,
// since the project was last trusted and within the retention time.
func (svc *Service) awaitingTrust(ctx context.Context, project string) (snapshots []string, err error) {
	page, err := svc.Store.History.Notices(ctx, wire.Filter{
		Project: project, Types: []events.Type{events.TypeRefused, events.TypeTrusted}, Since: time.Now().Add(-svc.Retention), Limit: wire.MaxPage,
	}, nil)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, line := range page.Lines { // the newest first
		e, err := events.Parse(line)
		if err != nil {
			return nil, err
		}
		refused, ok := e.Data.(*events.Refused)
		if !ok {
			break
		}
		if refused.Code == string(wire.Untrusted) && !seen[e.Actor] && svc.Tokens.HasToken(e.Actor) {
			seen[e.Actor], snapshots = true, append(snapshots, refused.Snapshot)
		}
	}
	return snapshots, nil
}

// Collect deletes the snapshots that nobody has used within the retention time.
func (svc *Service) Collect(ctx context.Context) error {
	cutoff := time.Now().Add(-svc.Retention)
	return svc.Store.Blobs.Collect(ctx, func(_ string, at time.Time) bool { return at.Before(cutoff) }, svc.pins(ctx, keepPushed))
}

// Prune deletes an actor's snapshots now, except those that are pinned.
func (svc *Service) Prune(ctx context.Context, c access.Caller, ask wire.Prune) (freed uint64, err error) {
	whose := cmp.Or(ask.Actor, c.Actor)
	if ask.All || whose != c.Actor {
		if err := access.Admins.Check(c, "pruning the snapshots of others"); err != nil {
			return 0, err
		}
	}
	if svc.Store.Fault != nil { // What is pinned is not known then.
		return 0, svc.Store.Fault
	}
	usage, err := svc.Store.Blobs.Usage(ctx)
	if err != nil {
		return 0, err
	}
	if whose != c.Actor && usage[whose] == 0 && !svc.Tokens.HasToken(whose) {
		return 0, wire.Errorf(wire.NotFound, "no actor named %.60q has snapshots: `runclerk status` lists those that do", whose)
	}
	before, err := svc.Store.Blobs.Stream().State(ctx)
	if err != nil {
		return 0, err
	}
	rule, began := keepPushed, time.Now()
	if ask.Pushed {
		rule = freePushed
	}
	old := func(actor string, at time.Time) bool { return (ask.All || actor == whose) && at.Before(began) }
	if err := svc.Store.Blobs.Collect(ctx, old, svc.pins(ctx, rule)); err != nil {
		return 0, err
	}
	after, err := svc.Store.Blobs.Stream().State(ctx)
	freed = before.Bytes - min(before.Bytes, after.Bytes)
	slog.Info("pruned snapshots", "actor", c.Actor, "of", whose, "all", ask.All, "bytes", freed)
	return freed, err
}

// Usage lists what the actors have stored, the largest first. A caller who may not read the
// whole log learns only its own.
func (svc *Service) Usage(ctx context.Context, c access.Caller) (list []wire.SnapshotUsage, err error) {
	usage, err := svc.Store.Blobs.Usage(ctx)
	for actor, bytes := range usage {
		if actor == c.Actor || c.Local() || access.Auditors.Admits(c) {
			list = append(list, wire.SnapshotUsage{Actor: actor, Bytes: bytes, Quota: svc.quota(bytes)})
		}
	}
	slices.SortFunc(list, func(a, b wire.SnapshotUsage) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Actor, b.Actor))
	})
	return list, err
}
