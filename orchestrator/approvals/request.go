package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// A request is an execution that awaits approval, with its code compared to its project's base.
type request struct {
	events.Execution
	inputs     wire.Inputs
	command    []byte // of an exec
	project    *blobs.Set
	tree       wire.Digest // zero if there is no code to show
	base       *wire.Base
	comparison review.Comparison
	unstored   []wire.ReviewedFile
}

func (r request) baseSeq() uint64 { return wire.RunReview{Base: r.base}.BaseSeq() }

func (svc *Service) findRequest(ctx context.Context, c access.Caller, id string) (request, error) {
	x, err := svc.Queries.Find(ctx, c, id)
	if err != nil {
		return request{}, err
	}
	if x.Status != events.AwaitingApproval {
		return request{}, wire.Errorf(wire.Conflict, "%s does not await approval: it is %s", x.ID, x.Status)
	}
	r := request{Execution: x.Execution, project: svc.Store.Blobs.Project(x.Requested.Project)}
	if x.Requested.Text != "" {
		text, err := svc.Store.Texts.Get(ctx, x.Texts()[0])
		if err != nil {
			return r, fmt.Errorf("the command of %s cannot be shown: %w", x.ID, err)
		}
		r.command = text.Body()
	}
	r.inputs, err = svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
	if errors.Is(err, store.ErrGone) {
		return r, wire.Errorf(wire.NotFound, "the inputs of %s are no longer stored, so they cannot be shown: reject it, and ask again", x.ID)
	}
	// An installer runs none of the project's code, so whoever approves one has no reason to read that.
	if err != nil || !x.Requested.Kind.RunsProjectCode() || x.Requested.ApprovedSnapshot() == "" {
		return r, err
	}
	r.tree, err = wire.ParseDigest(x.Requested.ApprovedSnapshot())
	if err != nil {
		return r, err
	}
	return r, svc.compareWithBase(ctx, c, &r)
}

// compareWithBase compares a request's files with those that a person has been shown. Trust shows
// only config, and a push or a rejection shows nothing, so only an approval makes a base.
func (svc *Service) compareWithBase(ctx context.Context, c access.Caller, r *request) (err error) {
	r.comparison.Blobs = r.project
	for _, t := range r.inputs.Tasks {
		r.comparison.TaskText += t.Text + "\n"
	}
	var base baseReview
	var ok bool
	svc.Core.Read(func(core.Reader) { base, ok = svc.Bases.byProject[r.Requested.Project] })
	var shown, approved wire.Digest
	if ok {
		shown, approved, err = openBase(ctx, r.project, svc.Snapshots.Payer(ctx, c.Actor), base)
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
			unstored, err = svc.unstoredOf(ctx, base.Execution)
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
func (svc *Service) unstoredOf(ctx context.Context, id string) ([]wire.UnstoredFile, error) {
	x, err := svc.Core.Await(ctx, id, 0, nil)
	if err != nil {
		return nil, err
	}
	inputs, err := svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
	if errors.Is(err, store.ErrGone) {
		return nil, nil
	}
	return inputs.Unstored.Files, err
}

// openBase returns a base's two snapshots, once it has found that they are whole.
func openBase(ctx context.Context, project *blobs.Set, payer blobs.Payer, base baseReview) (shown, approved wire.Digest, err error) {
	shown, shownErr := wire.ParseDigest(base.Shown)
	approved, approvedErr := wire.ParseDigest(base.Snapshot)
	if err := cmp.Or(shownErr, approvedErr); err != nil {
		return shown, approved, err
	}
	_, shownErr = project.Keep(ctx, payer, shown)
	_, approvedErr = project.Keep(ctx, payer, approved)
	return shown, approved, cmp.Or(shownErr, approvedErr)
}
