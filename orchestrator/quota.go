package orchestrator

import (
	"cmp"
	"context"
	"log/slog"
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

// payer returns the terms on which an actor stores snapshots.
func (o *Orchestrator) payer(ctx context.Context, actor string) blobs.Payer {
	return blobs.Payer{Actor: actor, Quota: o.quota, Pinned: o.pins(ctx, keepPushed), Retention: o.SnapshotRetention}
}

func (o *Orchestrator) quota(has int64) int64 {
	return min(o.SnapshotQuota, disk.Share(string(o.Store.Dir), has))
}

// resultOf returns the execution whose changed files a worker is sending, or nil if it runs no such one.
// The caller holds the decision lock.
func (o *Orchestrator) resultOf(c access.Caller, id, project string) *core.Live {
	l := o.core.Live(id)
	if l == nil || !l.RunsOn(c.Principal) || l.Requested.Project != project {
		return nil
	}
	return l
}

// uploader returns who pays for an upload. What a task changed is charged to whoever asked for the
// task, or one actor could use up the quota of a worker that serves all.
func (o *Orchestrator) uploader(ctx context.Context, c access.Caller, execution, project string) blobs.Payer {
	o.core.Lock()
	defer o.core.Unlock()
	if l := o.resultOf(c, execution, project); l != nil {
		return o.payer(ctx, l.Actor)
	}
	return o.payer(ctx, c.Actor)
}

// pinResult keeps the changed files that a worker offers, until their execution is over.
func (o *Orchestrator) pinResult(c access.Caller, offer wire.Offer) {
	o.core.Lock()
	defer o.core.Unlock()
	if l := o.resultOf(c, offer.Execution, offer.Project); l != nil {
		l.Result = offer.Root.String()
	}
}

// A pushedRule says whether a project's pushed snapshot is pinned.
type pushedRule bool

const (
	keepPushed pushedRule = true
	freePushed pushedRule = false
)

// pins returns the snapshots that nothing may delete: those of unfinished executions, those that
// reviews are compared with, and those that wait for a review.
func (o *Orchestrator) pins(ctx context.Context, rule pushedRule) blobs.Pins {
	return func(project string) (roots []wire.Digest, err error) {
		snapshots, err := o.awaitingTrust(ctx, project)
		state := o.core.Lock()
		defer o.core.Unlock()
		snapshots = append(snapshots, state.Pinned(project)...)
		if pushed := state.Pushed()[project]; pushed != nil && rule == keepPushed {
			snapshots = append(snapshots, pushed.Snapshot)
		}
		for l := range o.core.AllLive() {
			if l.Result != "" && l.Requested.Project == project {
				snapshots = append(snapshots, l.Result)
			}
		}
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
func (o *Orchestrator) awaitingTrust(ctx context.Context, project string) (snapshots []string, err error) {
	page, err := o.Store.History.Notices(ctx, wire.Filter{
		Project: project, Types: []events.Type{events.TypeRefused, events.TypeTrusted}, Since: time.Now().Add(-o.SnapshotRetention), Limit: wire.MaxPage,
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
		if refused.Code == string(wire.Untrusted) && !seen[e.Actor] && o.access.HasToken(e.Actor) {
			seen[e.Actor], snapshots = true, append(snapshots, refused.Snapshot)
		}
	}
	return snapshots, nil
}

// collectBlobs deletes the snapshots that nobody has used within the retention time.
func (o *Orchestrator) collectBlobs(ctx context.Context) error {
	cutoff := time.Now().Add(-o.SnapshotRetention)
	return o.Store.Blobs.Collect(ctx, func(_ string, at time.Time) bool { return at.Before(cutoff) }, o.pins(ctx, keepPushed))
}

func (o *Orchestrator) prune(ctx context.Context, c access.Caller, ask wire.Prune) (freed uint64, err error) {
	whose := cmp.Or(ask.Actor, c.Actor)
	if ask.All || whose != c.Actor {
		if err := access.Admins.Check(c, "pruning the snapshots of others"); err != nil {
			return 0, err
		}
	}
	if o.Store.Fault != nil { // What is pinned is not known then.
		return 0, o.Store.Fault
	}
	usage, err := o.Store.Blobs.Usage(ctx)
	if err != nil {
		return 0, err
	}
	if whose != c.Actor && usage[whose] == 0 && !o.access.HasToken(whose) {
		return 0, wire.Errorf(wire.NotFound, "no actor named %.60q has snapshots: `runclerk status` lists those that do", whose)
	}
	before, err := o.Store.Blobs.Stream().State(ctx)
	if err != nil {
		return 0, err
	}
	rule, began := keepPushed, time.Now()
	if ask.Pushed {
		rule = freePushed
	}
	old := func(actor string, at time.Time) bool { return (ask.All || actor == whose) && at.Before(began) }
	if err := o.Store.Blobs.Collect(ctx, old, o.pins(ctx, rule)); err != nil {
		return 0, err
	}
	after, err := o.Store.Blobs.Stream().State(ctx)
	freed = before.Bytes - min(before.Bytes, after.Bytes)
	slog.Info("pruned snapshots", "actor", c.Actor, "of", whose, "all", ask.All, "bytes", freed)
	return freed, err
}

// snapshotUsage lists what the actors have stored, the largest first. A caller who may not read the
// whole log learns only its own.
func (o *Orchestrator) snapshotUsage(ctx context.Context, c access.Caller) (list []wire.SnapshotUsage, err error) {
	usage, err := o.Store.Blobs.Usage(ctx)
	for actor, bytes := range usage {
		if actor == c.Actor || c.Local() || access.Auditors.Admits(c) {
			list = append(list, wire.SnapshotUsage{Actor: actor, Bytes: bytes, Quota: o.quota(bytes)})
		}
	}
	slices.SortFunc(list, func(a, b wire.SnapshotUsage) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Actor, b.Actor))
	})
	return list, err
}
