package console

import (
	"net/url"
	"strconv"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

// runReview returns the review of an execution that awaits approval.
func (v *visit) runReview(id string) (*reviewView, error) {
	review, err := call(v, wire.OpReviewRun, wire.Look{ID: id})
	if err != nil {
		return nil, err
	}
	return &reviewView{Review: narrate.RunReview(review), Address: v.base + "/executions/" + id, Version: strconv.FormatUint(review.BaseSeq(), 10)}, nil
}

// runRest shows what the review of an execution leaves out.
func (v *visit) runRest() error {
	id := v.r.PathValue("id")
	return v.showRest("/executions/"+url.PathEscape(id), "approve", func(reading wire.Reading, version string) (wire.Page, error) {
		base, err := strconv.ParseUint(version, 10, 64)
		if err != nil {
			return wire.Page{}, wire.Errorf(wire.InvalidRequest, "the address names no review: follow the link on the execution's page")
		}
		return call(v, wire.OpReadRun, wire.ReadRun{Reading: reading, ID: id, Base: base})
	})
}

// approve approves an execution. It passes on which review the form showed, so that that code counts as shown.
func (v *visit) approve() error {
	approval := wire.Approve{ID: v.r.PathValue("id")}
	base, err := strconv.ParseUint(v.r.PostFormValue("version"), 10, 64)
	if err == nil {
		approval.Shown = &wire.Shown{Base: base, All: v.r.PostFormValue("all") != ""}
	}
	view, err := call(v, wire.OpApprove, approval)
	if err == nil {
		v.redirect("/executions/" + view.Execution.ID)
	}
	return err
}
