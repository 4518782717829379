package console

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	// The list of config is built from the latest noticeRows refusals and pushes, and skips refusals older than
	// refusalAge.
	noticeRows = 300
	refusalAge = 7 * 24 * time.Hour
	// checkTime is how long the list waits to learn whether config has been trusted since.
	checkTime = 2 * time.Second
)

type reviewPage struct {
	Approvals []wire.Record
	Pager     pager
	Configs   []proposal
}

// A proposal is config that someone wants to use, as the event that shows it.
type proposal struct {
	events.Event
	Task    string // that was refused; empty for a push
	Problem string
	source  wire.Source
	trusted bool
}

func (v *visit) proposal(e events.Event) (p proposal, ok bool) {
	p = proposal{Event: e, source: wire.Source{Project: e.Subject}}
	switch data := e.Data.(type) {
	case *events.Pushed:
		p.source.Snapshot, ok = data.Snapshot, true
	case *events.Refused:
		p.Task, p.source.Snapshot, ok = data.Task, data.Snapshot, data.Code == string(wire.Untrusted)
		if !data.Remote() { // A token cannot name a folder, and a team's client would upload one of its own.
			p.source, ok = v.client.Source(data.Dir), ok && data.Dir != "" && v.status.Local()
		}
	}
	p.source.Safe = true // Reading config must run none of it.
	return p, ok
}

// Where names the files.
func (p proposal) Where() string { return p.source.Project + p.source.Dir }

func (v *visit) review() error {
	before, err := v.number("before")
	if err != nil {
		return err
	}
	filter := wire.Filter{Statuses: []events.Status{events.AwaitingApproval}, Before: uint64(before), Limit: pageRows}
	approvals, next, err := v.records(filter)
	if err != nil {
		return err
	}
	configs, err := v.proposals()
	if err != nil {
		return err
	}
	return v.show("review", "Review", reviewPage{approvals, v.pager(filter, next), configs})
}

func (v *visit) notices(filter wire.Filter) (list []events.Event, next uint64, err error) {
	page, err := call(v, wire.OpNotices, filter)
	if err == nil {
		list, err = client.ParseLines(page.Lines)
	}
	return list, page.Next, err
}

// proposals returns each project's last push and each actor's last refusal there, if still untrusted.
func (v *visit) proposals() (list []proposal, err error) {
	type author struct{ where, actor string }
	seen := map[author]bool{}
	for _, kind := range []events.Type{events.TypeRefused, events.TypePushed} {
		notices, _, err := v.notices(wire.Filter{Types: []events.Type{kind}, Limit: noticeRows})
		if err != nil {
			return nil, err
		}
		for _, e := range notices {
			p, ok := v.proposal(e)
			by := author{where: p.Where()}
			if kind == events.TypeRefused {
				by.actor, ok = e.Actor, ok && time.Since(e.Time) < refusalAge
			}
			if ok && !seen[by] {
				seen[by] = true
				if !slices.ContainsFunc(list, func(q proposal) bool { return q.Where() == p.Where() && q.source.Snapshot == p.source.Snapshot }) {
					list = append(list, p)
				}
			}
		}
	}
	if len(list) == 0 {
		return nil, nil
	}
	return v.untrusted(list)
}

// trustMemory caches whether each snapshot is trusted, so that drawing the page does not make workers inspect it again.
// That changes only with an event, so the latest such event is part of the key.
type trustMemory = *expirable.LRU[trustQuestion, bool]

type trustQuestion struct {
	project, snapshot string
	asOf              uint64
}

func newTrustMemory() trustMemory { return expirable.NewLRU[trustQuestion, bool](1024, nil, 0) }

func (v *visit) untrusted(list []proposal) ([]proposal, error) {
	latest, _, err := v.notices(wire.Filter{Types: []events.Type{events.TypeTrusted, events.TypeUntrusted}, Limit: 1})
	if err != nil || len(latest) == 0 {
		return list, err
	}
	ctx, cancel := context.WithTimeout(v.r.Context(), checkTime)
	defer cancel()
	var checks panics.WaitGroup
	for i := range list {
		p, known := &list[i], false
		question := trustQuestion{p.Subject, p.source.Snapshot, latest[0].Seq}
		p.trusted, known = v.trusted.Get(question)
		if known {
			continue
		}
		checks.Go(func() {
			info, err := client.Call(ctx, v.client, wire.OpProject, p.source)
			p.trusted = info.Trusted
			if err == nil && p.source.Remote() {
				v.trusted.Add(question, info.Trusted)
			} else if err != nil && ctx.Err() == nil {
				p.Problem = err.Error()
			}
		})
	}
	checks.Wait()
	return slices.DeleteFunc(list, func(p proposal) bool { return p.trusted }), nil
}

// proposed returns the proposal that the address names by its event. So no address can have the
// console look at a folder or a snapshot that nobody asked to use.
func (v *visit) proposed() (proposal, error) {
	seq, _ := strconv.ParseUint(v.r.PathValue("event"), 10, 63) // No event has the number zero.
	found, _, err := v.notices(wire.Filter{Before: seq + 1, Limit: 1})
	if err != nil {
		return proposal{}, err
	}
	if len(found) > 0 && found[0].Seq == seq {
		if p, ok := v.proposal(found[0]); ok {
			return p, nil
		}
	}
	return proposal{}, wire.Errorf(wire.NotFound, "no config awaits trust at this address: the Review page lists what does")
}

type configPage struct {
	Review  wire.Review
	Asked   proposal
	Reading *reviewView
}

func (v *visit) config() error {
	p, err := v.proposed()
	if err != nil {
		return err
	}
	review, err := call(v, wire.OpReview, p.source)
	if err != nil {
		return err
	}
	view := &reviewView{Review: narrate.TrustReview(review, v.status.WeakestSandbox()), Address: v.base + v.r.URL.Path, Version: review.Config}
	return v.show("config", "Config of "+p.Where(), configPage{review, p, view})
}

// configRest shows what the review of config leaves out.
func (v *visit) configRest() error {
	p, err := v.proposed()
	if err != nil {
		return err
	}
	return v.showRest("/review/"+v.r.PathValue("event"), "trust", func(reading wire.Reading, version string) (wire.Page, error) {
		return call(v, wire.OpReadConfig, wire.ReadConfig{Reading: reading, Source: p.source, Config: version})
	})
}

// trust names the digest that the person was shown, so that an edit since then is refused.
func (v *visit) trust() error {
	p, err := v.proposed()
	if err != nil {
		return err
	}
	_, err = call(v, wire.OpTrust, wire.Trust{Source: p.source, Config: v.r.PostFormValue("version"), All: v.r.PostFormValue("all") != ""})
	if err == nil {
		v.redirect(v.r.URL.Path)
	}
	return err
}
