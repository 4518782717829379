package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// A request is an execution that awaits approval, with its code compared to its project's base.
type request struct {
	events.Execution
	inputs     wire.Inputs
	project    *blobs.Project
	tree       wire.Digest // zero if there is no code to show
	base       *wire.Base
	comparison review.Comparison
	unstored   []wire.ReviewedFile
}

func (r request) baseSeq() uint64 { return wire.RunReview{Base: r.base}.BaseSeq() }

func (o *Orchestrator) findRequest(ctx context.Context, c access.Caller, id string) (request, error) {
	x, err := o.queries.Find(ctx, c, id)
	if err != nil {
		return request{}, err
	}
	if x.Status != events.AwaitingApproval {
		return request{}, wire.Errorf(wire.Conflict, "%s does not await approval: it is %s", x.ID, x.Status)
	}
	r := request{Execution: x.Execution, project: o.Store.Blobs.Project(x.Requested.Project)}
	r.inputs, err = o.Store.Private.Inputs(ctx, x.Requested.Inputs)
	if errors.Is(err, store.ErrGone) {
		return r, wire.Errorf(wire.NotFound, "the inputs of %s are no longer stored, so they cannot be shown: reject it, and ask again", x.ID)
	}
	// An installer runs none of the project's code, so whoever approves one has no reason to read that.
	if err != nil || x.Requested.Kind == events.KindInstall || x.Requested.ApprovedSnapshot() == "" {
		return r, err
	}
	r.tree, err = wire.ParseDigest(x.Requested.ApprovedSnapshot())
	if err != nil {
		return r, err
	}
	return r, o.compareWithBase(ctx, c, &r)
}

// compareWithBase compares a request's files with those that a person has been shown. Trust shows
// only config, and a push or a rejection shows nothing, so only an approval makes a base.
func (o *Orchestrator) compareWithBase(ctx context.Context, c access.Caller, r *request) (err error) {
	r.comparison.Blobs = r.project
	for _, t := range r.inputs.Tasks {
		r.comparison.Recipes += t.Text + "\n"
	}
	state := o.core.Lock()
	base, ok := state.Base(r.Requested.Project)
	o.core.Unlock()
	var shown, approved wire.Digest
	if ok {
		shown, approved, err = openBase(ctx, r.project, o.payer(ctx, c.Actor), base)
		if wire.Is(err, wire.NotFound) { // Its files are lost, so there is nothing to compare with.
			ok, shown = false, wire.Digest{}
		} else if err != nil {
			return err
		}
	}
	var unstored []wire.UnstoredFile
	if ok {
		r.base = &wire.Base{Seq: base.Seq, Execution: base.Execution, Actor: base.Actor, Time: base.Time}
		r.comparison.Unread, err = review.LeftOut(ctx, r.project, shown, approved, r.tree)
		if err == nil {
			unstored, err = o.unstoredOf(ctx, base.Execution)
		}
		if err != nil {
			return err
		}
	}
	changes, err := tree.Diff(ctx, r.project, shown, r.tree)
	r.unstored, r.comparison.Changes = review.Unstored(unstored, r.inputs.Unstored.Files, changes)
	return err
}

// unstoredOf returns the files that an execution's snapshot lacked. Once that is no longer known it
// returns none, so that they count as new.
func (o *Orchestrator) unstoredOf(ctx context.Context, id string) ([]wire.UnstoredFile, error) {
	x, err := o.core.Await(ctx, id, 0, nil)
	if err != nil {
		return nil, err
	}
	inputs, err := o.Store.Private.Inputs(ctx, x.Requested.Inputs)
	if errors.Is(err, store.ErrGone) {
		return nil, nil
	}
	return inputs.Unstored.Files, err
}

// openBase returns a base's two snapshots, once it has found that they are whole.
func openBase(ctx context.Context, project *blobs.Project, payer blobs.Payer, base schedule.Base) (shown, approved wire.Digest, err error) {
	shown, shownErr := wire.ParseDigest(base.Shown)
	approved, approvedErr := wire.ParseDigest(base.Snapshot)
	if err := cmp.Or(shownErr, approvedErr); err != nil {
		return shown, approved, err
	}
	_, shownErr = project.Keep(ctx, payer, shown)
	_, approvedErr = project.Keep(ctx, payer, approved)
	return shown, approved, cmp.Or(shownErr, approvedErr)
}

func (o *Orchestrator) reviewRun(ctx context.Context, c access.Caller, look wire.Look) (wire.RunReview, error) {
	r, err := o.findRequest(ctx, c, look.ID)
	if err != nil {
		return wire.RunReview{}, err
	}
	summary, err := r.comparison.Summarize(ctx)
	reply := wire.RunReview{
		Execution: r.Execution, Content: r.inputs.Content, Variables: review.Variables(r.inputs.Passed), Tasks: r.inputs.Tasks,
		Base: r.base, Changes: summary.Changes, Unstored: r.unstored,
	}
	if value := r.inputs.Source.Env["MISE_ENV"]; value != "" {
		reply.Variables = append(reply.Variables, wire.Variable{Name: "MISE_ENV", Value: value})
	}
	if r.Requested.Kind == events.KindTask && r.tree == (wire.Digest{}) {
		reply.NoCode = cmp.Or(r.inputs.Unstored.All, "an earlier runclerk took this request and did not store its files: reject it, and ask again")
	}
	return reply, err
}

func (o *Orchestrator) readRun(ctx context.Context, c access.Caller, read wire.ReadRun) (wire.Page, error) {
	r, err := o.findRequest(ctx, c, read.ID)
	if err != nil {
		return wire.Page{}, err
	}
	if r.baseSeq() != read.Base {
		return wire.Page{}, wire.Errorf(wire.Conflict, "another request of the project has just been approved, so the changes to read are others now: review %s again", r.ID)
	}
	for _, f := range r.inputs.Unstored.Files {
		if read.Path == display.Path(f.Path) {
			content, err := o.leases.ReadUnstored(ctx, wire.ReadUnstored{Source: r.inputs.Source, File: f})
			if err != nil {
				return wire.Page{}, err
			}
			return review.Whole(f, content).Read(ctx, read.Reading)
		}
	}
	return r.comparison.Read(ctx, read.Reading)
}

func (o *Orchestrator) approve(ctx context.Context, c access.Caller, cmd wire.Approve) (wire.View, error) {
	r, err := o.findRequest(ctx, c, cmd.ID)
	if err != nil {
		return wire.View{}, err
	}
	if r.Actor == c.Actor && !c.Local() {
		return wire.View{}, wire.Errorf(wire.Forbidden, "%s asked for this, and a token never approves its own request: use another, or ask another reviewer", c.Actor)
	}
	reviewed, err := o.recordOfReview(ctx, c, r, cmd.Shown)
	if err != nil {
		return wire.View{}, err
	}
	return o.steer(ctx, c, wire.Look{ID: r.ID}, func(s *schedule.State, now time.Time, x core.Progress) error {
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
func (o *Orchestrator) recordOfReview(ctx context.Context, c access.Caller, r request, shown *wire.Shown) (*events.Reviewed, error) {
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
	root, err := files.Send(ctx, asServer(r.project, o.payer(ctx, c.Actor)), func(string) (io.ReadCloser, error) {
		return nil, errors.New("it is no longer stored")
	})
	reviewed.Shown, reviewed.Omitted = root.String(), len(summary.Rest)
	return reviewed, err
}

// asServer returns a project's blobs, for a snapshot that the orchestrator makes itself.
func asServer(project *blobs.Project, payer blobs.Payer) tree.Server {
	return tree.Server{
		Offer: func(ctx context.Context, offer wire.Offer) (wire.Lacking, error) {
			lacking, err := project.Offer(ctx, payer, offer.Root, offer.Fresh)
			return wire.Lacking{Blobs: lacking}, err
		},
		Upload: func(ctx context.Context, upload wire.Upload) (wire.None, error) {
			return wire.None{}, project.Upload(ctx, payer, upload.Pack)
		},
	}
}
