package console

import (
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

type executionPage struct {
	events.Execution
	Asked    string
	Waiting  string
	Facts    []narrate.Fact
	Timeline []events.Event

	Review        *reviewView
	ReviewProblem string

	Screen        screen
	OutputProblem string
	Search        *search
}

// RunMS returns how long the replay is.
func (p executionPage) RunMS() int64 { return p.FinishedAt.Sub(p.StartedAt).Milliseconds() }

// At returns where in the replay an event belongs.
func (p executionPage) At(e events.Event) int64 { return e.Time.Sub(p.StartedAt).Milliseconds() }

func (v *visit) execution() error {
	t, err := call(v, wire.OpTimeline, wire.Look{ID: v.r.PathValue("id"), Content: true})
	if err != nil {
		return err
	}
	p := executionPage{Execution: t.Execution, Asked: narrate.Asked(t.Record()), Waiting: t.Waiting}
	p.Facts = slices.DeleteFunc(narrate.Facts(t), func(f narrate.Fact) bool { return f.Label == "status" }) // The heading has it.
	if p.Timeline, err = client.ParseLines(t.Lines); err != nil {
		return err
	}
	if p.Status == events.AwaitingApproval {
		p.Review, err = v.runReview(p.ID)
		if err != nil {
			p.ReviewProblem = err.Error()
		}
	}
	if text := v.r.URL.Query().Get("q"); text != "" {
		p.Search, err = v.search(p.ID, text)
	} else {
		p.Screen, err = v.screen(wire.ReadPassage{ID: p.ID})
	}
	if err != nil {
		p.OutputProblem = err.Error()
	}
	return v.show("execution", display.Clip(p.Asked, 80), p)
}

func steer(op wire.Op[wire.Look, wire.View]) func(*visit) error {
	return func(v *visit) error {
		view, err := call(v, op, wire.Look{ID: v.r.PathValue("id")})
		if err == nil {
			v.redirect("/executions/" + view.Execution.ID)
		}
		return err
	}
}
