package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/admission"
	"github.com/runclerk/runclerk/orchestrator/approvals"
	"github.com/runclerk/runclerk/orchestrator/auditing"
	"github.com/runclerk/runclerk/orchestrator/callers"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/erasure"
	"github.com/runclerk/runclerk/orchestrator/leases"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/queries"
	"github.com/runclerk/runclerk/orchestrator/retention"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/sessions"
	"github.com/runclerk/runclerk/orchestrator/snapshots"
	"github.com/runclerk/runclerk/orchestrator/spending"
)

// makeParts makes the core, and then each part after those that it uses.
func (o *Orchestrator) makeParts(ctx context.Context) (err error) {
	o.core, err = core.New(ctx, core.Config{Store: o.Store, Observer: o.Observer, MaxWaiting: o.MaxWaiting, Clustered: o.Clustered, Node: o.Hello.Node})
	if err != nil {
		return err
	}
	o.access = access.New(access.Config{
		Core: o.core, Fault: o.Store.Fault, Owner: o.Owner, RequestsPerSecond: o.RequestsPerSecond,
		Revoked: func() error { return o.conn.Publish(wire.RevokedSubject, nil) },
	})
	o.leases = leases.New(leases.Config{
		Core: o.core, Store: o.Store, Conn: o.conn, Shortcuts: o.Shortcuts, Build: o.Hello.Build, Clustered: o.Clustered, Observer: o.Observer,
	})
	o.queries = queries.New(queries.Config{Core: o.core, Store: o.Store, Conn: o.conn, Clustered: o.Clustered, ReviewURL: o.reviewURL()})
	o.auditing = auditing.New(auditing.Config{Log: o.core, Store: o.Store, Clustered: o.Clustered, Cluster: o.Cluster})
	o.spending, err = spending.New(ctx, o.Store, o.access)
	if err != nil {
		return err
	}
	bases, trusts := approvals.NewBases(o.core), projects.NewTrusts(o.core)
	o.snapshots = snapshots.New(snapshots.Config{
		Core: o.core, Store: o.Store, Tokens: o.access, Workers: o.leases, Reviews: bases, Trusts: trusts,
		Quota: o.SnapshotQuota, Retention: o.SnapshotRetention, Clustered: o.Clustered,
	})
	o.erasure = erasure.New(erasure.Config{Core: o.core, Store: o.Store, Queries: o.queries, Snapshots: o.snapshots, Workers: o.leases, Disks: o.disks()})
	o.approvals = approvals.New(approvals.Config{Core: o.core, Store: o.Store, Bases: bases, Queries: o.queries, Snapshots: o.snapshots, Workers: o.leases})
	o.projects, err = projects.New(projects.Config{
		Core: o.core, Store: o.Store, Trusts: trusts, Workers: o.leases, Snapshots: o.snapshots, Spending: o.spending, ReviewURL: o.reviewURL(),
	})
	if err != nil {
		return err
	}
	o.admission = admission.New(admission.Config{
		Core: o.core, Store: o.Store, Projects: o.projects, Names: o.snapshots, Workers: o.leases, Queries: o.queries, Spending: o.spending,
		Observer: o.Observer, ApprovalTimeout: o.ApprovalTimeout,
	})
	o.sessions = &sessions.Service{Core: o.core, History: o.Store.History, Workers: o.leases}
	o.callers = callers.New(callers.Config{
		Core: o.core, Admission: o.admission, Queries: o.queries, Control: o.conn, Bulk: o.bulk, Shortcuts: o.Shortcuts, Clustered: o.Clustered,
	})
	return nil
}

// disks returns those that hold a copy of the store.
func (o *Orchestrator) disks() erasure.Disks {
	if o.Clustered {
		return o.Cluster
	}
	return o.Store.Config()
}

// checkCopies first finishes any erasure, since a node that has missed one would seem to be damaged.
func (o *Orchestrator) checkCopies(ctx context.Context, c access.Caller, none wire.None) ([]wire.Copy, error) {
	_ = o.erasure.Finish(ctx) // Its duty reports a failure.
	return o.auditing.CheckCopies(ctx, c, none)
}

// A duty is work that nobody asks for.
type duty struct {
	name     string
	interval time.Duration
	runOnce  func(context.Context) error
}

func (o *Orchestrator) allDuties() []duty {
	trimmer := &retention.Trimmer{Log: o.core, Store: o.Store, Budget: o.OutputBudget}
	return []duty{
		{"ending leases", schedule.TickInterval, o.leases.Reap},
		{"ending commands whose callers have gone", schedule.TickInterval, o.callers.Reap},
		{"removing old output", time.Second, trimmer.RunOnce},
		{"finishing an erasure", time.Second, o.erasure.Finish},
		{"collecting snapshots", min(o.SnapshotRetention, time.Hour), o.snapshots.Collect},
		{"signing a checkpoint", auditing.CheckpointInterval, o.auditing.Checkpoint},
		{"storing what each actor has added", time.Second, func(ctx context.Context) error { return o.spending.Save(ctx, spending.UnsavedBytes) }},
		{"reading a damaged log again", 5 * time.Second, o.Store.RetryMissing},
	}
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
