package console

import (
	"cmp"
	"net/http"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

type auditPage struct {
	Log               events.Head
	Checkpoint        string
	Signed            events.Head // what the checkpoint vouches for
	CheckpointProblem string

	Verified      *client.Verified
	VerifyProblem string

	Views         []auditView
	Events        []events.Event
	EventsProblem string
	Pager         pager
}

type auditView struct {
	Name, Link string
	Current    bool
	types      []events.Type
}

// audit also verifies the log, if it is asked with POST.
func (v *visit) audit() error {
	before, err := v.number("before")
	if err != nil {
		return err
	}
	p := auditPage{Log: v.status.Log, Views: []auditView{
		{Name: "all"},
		{Name: "trust", types: []events.Type{events.TypeTrusted, events.TypeUntrusted, events.TypeReviewed, events.TypeNamed, events.TypePushed}},
		{Name: "tokens", types: []events.Type{events.TypeTokenCreated, events.TypeTokenRevoked, events.TypeSignedIn, events.TypeSignedOut}},
		{Name: "erasures", types: []events.Type{events.TypeErased, events.TypeTextLost}},
		{Name: "refusals", types: []events.Type{events.TypeRefused}},
	}}
	filter := wire.Filter{Before: uint64(before), Limit: pageRows}
	for i := range p.Views {
		view := &p.Views[i]
		view.Link, view.Current = v.linkWith("show", view.Name), view.Name == cmp.Or(v.r.URL.Query().Get("show"), "all")
		if view.Current {
			filter.Types = view.types
		}
	}
	if p.Checkpoint, p.Signed, err = v.checkpoint(); err != nil {
		p.CheckpointProblem = err.Error()
	}
	if v.r.Method == http.MethodPost {
		verified, err := v.client.Verify(v.r.Context(), nil, func(uint64, uint64) {})
		if wire.Is(err, wire.Forbidden) {
			return err
		}
		p.Verified = &verified
		if err != nil {
			p.VerifyProblem = err.Error()
		}
	}
	var next uint64
	if p.Events, next, err = v.notices(filter); err != nil {
		p.EventsProblem = err.Error()
	}
	p.Pager = v.pager(filter, next)
	return v.show("audit", "Audit", p)
}

// checkpoint returns the saved checkpoint, if there is one, and what the log's own key says of it.
func (v *visit) checkpoint() (text string, head events.Head, err error) {
	bounds, err := call(v, wire.OpBounds, wire.None{})
	if err != nil || bounds.Checkpoint == "" {
		return "", head, err
	}
	first, _, err := v.notices(wire.Filter{Before: 2, Limit: 1})
	for _, e := range first {
		if opened, ok := e.Data.(*events.Opened); ok {
			head, err = audit.Open(bounds.Checkpoint, opened.PublicKey)
		}
	}
	return bounds.Checkpoint, head, err
}
