// Package approvals shows a person an execution that awaits approval, and records their verdict. It owns
// each project's base: the code that was last shown and approved, which the next review is compared with.
//
// It never counts as shown what a review left out. Choosing what to show is for package review.
package approvals

import (
	"cmp"
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// Queries finds the executions that a caller may see.
type Queries interface {
	Find(ctx context.Context, c access.Caller, ref string) (core.Progress, error)
	Look(context.Context, access.Caller, wire.Look) (wire.View, error)
}

// Snapshots says on what terms an actor stores files.
type Snapshots interface {
	Payer(ctx context.Context, actor string) blobs.Payer
}

// Workers read the files that a request's snapshot lacks.
type Workers interface {
	ReadUnstored(context.Context, wire.ReadUnstored) (wire.Bytes, error)
}

// Config describes the service.
type Config struct {
	Core      *core.Core
	Store     *store.Store
	Bases     *Bases
	Queries   Queries
	Snapshots Snapshots
	Workers   Workers
}

// A Service shows requests to reviewers and records their verdicts.
type Service struct{ Config }

// New returns a service that compares requests with the bases.
func New(config Config) *Service { return &Service{config} }

// Review returns what a person needs to judge a request.
func (svc *Service) Review(ctx context.Context, c access.Caller, look wire.Look) (wire.RunReview, error) {
	r, err := svc.findRequest(ctx, c, look.ID)
	if err != nil {
		return wire.RunReview{}, err
	}
	summary, err := r.comparison.Summarize(ctx)
	reply := wire.RunReview{
		Execution: r.Execution, Command: r.command, Content: r.inputs.Content, Variables: review.Variables(r.inputs.Passed), Tasks: r.inputs.Tasks,
		Base: r.base, Changes: summary.Changes, Unstored: r.unstored,
	}
	for _, name := range wire.ConfigVariables() {
		if value := r.inputs.Source.Env[name]; value != "" {
			reply.Variables = append(reply.Variables, wire.Variable{Name: name, Value: value})
		}
	}
	if r.Requested.Kind.RunsProjectCode() && r.tree == (wire.Digest{}) {
		reply.NoCode = cmp.Or(r.inputs.Unstored.All, "an earlier runclerk took this request and did not store its files: reject it, and ask again")
	}
	return reply, err
}

// Read returns a page of what differs between a request's files and its project's base.
func (svc *Service) Read(ctx context.Context, c access.Caller, read wire.ReadRun) (wire.Page, error) {
	r, err := svc.findRequest(ctx, c, read.ID)
	if err != nil {
		return wire.Page{}, err
	}
	if r.baseSeq() != read.Base {
		return wire.Page{}, wire.Errorf(wire.Conflict, "another request of the project has just been approved, so the changes to read are others now: review %s again", r.ID)
	}
	for _, f := range r.inputs.Unstored.Files {
		if read.Path == display.Path(f.Path) {
			content, err := svc.Workers.ReadUnstored(ctx, wire.ReadUnstored{Source: r.inputs.Source, File: f})
			if err != nil {
				return wire.Page{}, err
			}
			return review.Whole(f, content).Read(ctx, read.Reading)
		}
	}
	return r.comparison.Read(ctx, read.Reading)
}

// Approve lets a request join the queue.
func (svc *Service) Approve(ctx context.Context, c access.Caller, cmd wire.Approve) (wire.View, error) {
	r, err := svc.findRequest(ctx, c, cmd.ID)
	if err != nil {
		return wire.View{}, err
	}
	if r.Actor == c.Actor && !c.Local() {
		return wire.View{}, wire.Errorf(wire.Forbidden, "%s asked for this, and a token never approves its own request: use another, or ask another reviewer", c.Actor)
	}
	reviewed, err := svc.recordOfReview(ctx, c, r, cmd.Shown)
	if err != nil {
		return wire.View{}, err
	}
	return svc.steer(ctx, c, wire.Look{ID: r.ID}, func(s *schedule.State, now time.Time, x core.Progress) error {
		if err := s.Approve(now, c.Actor, x.ID); err != nil || reviewed == nil {
			return err
		}
		return s.Record(now, c.Actor, x.Requested.Project, reviewed)
	})
}

// recordOfReview returns the event that makes an approval the project's base, or nil if it is not to be one.
//
// If the base has moved since the person read the review, their approval stands: they were shown all
// that differs from a base, if an older one. But that review cannot be made again, so it leaves no record.
func (svc *Service) recordOfReview(ctx context.Context, c access.Caller, r request, shown *wire.Shown) (*events.Reviewed, error) {
	if shown == nil || shown.Base != r.baseSeq() || r.tree == (wire.Digest{}) {
		return nil, nil
	}
	reviewed := &events.Reviewed{Execution: r.ID, Snapshot: r.tree.String(), Shown: r.tree.String()}
	if shown.All {
		return reviewed, nil
	}
	summary, err := r.comparison.Summarize(ctx)
	if err != nil || len(summary.Rest) == 0 {
		return reviewed, err
	}
	files, err := review.Shown(ctx, r.project, r.tree, summary.Rest)
	if err != nil {
		return nil, err
	}
	root, err := asServer(r.project, svc.Snapshots.Payer(ctx, c.Actor)).SendFiles(ctx, files, tree.Memory{})
	reviewed.Shown, reviewed.Omitted = root.String(), len(summary.Rest)
	return reviewed, err
}

// asServer returns a project's blobs, for a snapshot that the orchestrator makes itself.
func asServer(project *blobs.Set, payer blobs.Payer) transfer.Server {
	return transfer.Server{
		Offer: func(ctx context.Context, offer wire.Offer) (wire.Lacking, error) {
			lacking, err := project.Offer(ctx, payer, offer.Root, offer.Fresh)
			return wire.Lacking{Blobs: lacking}, err
		},
		Upload: func(ctx context.Context, upload wire.Upload) (wire.None, error) {
			return wire.None{}, project.Upload(ctx, payer, upload.Pack)
		},
	}
}

// Reject ends a request without running it.
func (svc *Service) Reject(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	return svc.steer(ctx, c, look, func(s *schedule.State, now time.Time, x core.Progress) error { return s.Reject(now, c.Actor, x.ID) })
}

// steer makes a decision about one execution, and then looks at it.
func (svc *Service) steer(ctx context.Context, c access.Caller, look wire.Look, decision func(*schedule.State, time.Time, core.Progress) error) (wire.View, error) {
	x, err := svc.Queries.Find(ctx, c, look.ID)
	if err == nil {
		err = svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return decision(s, now, x) })
	}
	if err != nil {
		return wire.View{}, err
	}
	look.ID = x.ID
	return svc.Queries.Look(ctx, c, look)
}
