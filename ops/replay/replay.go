// Package replay merges an execution's events and output into one sequence with their own timing.
// It only reads what was recorded, and runs nothing.
package replay

import (
	"context"
	"errors"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A Screen shows a replay. Each time counts from the replay's start.
type Screen interface {
	Event(at time.Duration, text string) error
	Chunk(at time.Duration, chunk frame.Chunk) error
}

// Play shows a timeline and its output on a screen. A speed of 2 halves every pause.
func Play(ctx context.Context, c *client.Client, t wire.Timeline, speed float64, screen Screen) error {
	timeline, err := client.ParseLines(t.Lines)
	if err != nil {
		return err
	}
	p := player{screen: screen, view: t.View, speed: speed, pending: timeline, last: t.Execution.RequestedAt}
	err = c.Output(ctx, t.Execution.ID, false, p.showChunk, nil)
	return errors.Join(p.showEvents(func(events.Event) bool { return true }), err)
}

type player struct {
	screen  Screen
	view    wire.View
	speed   float64
	pending []events.Event // not yet shown
	started bool           // the started event has been shown
	last    time.Time      // the latest recorded time that has been reached
	elapsed time.Duration  // of the replay
}

// longestWait bounds a pause before the start: an approval may have taken an hour.
const longestWait = 2 * time.Second

// advance moves on to a recorded time, and returns how far into the replay that is.
func (p *player) advance(to time.Time) time.Duration {
	step := to.Sub(p.last)
	if step <= 0 { // Clocks step back, and a worker's is not the server's.
		return p.elapsed
	}
	if !p.started {
		step = min(step, longestWait)
	}
	p.last = to
	p.elapsed += time.Duration(float64(step) / p.speed)
	return p.elapsed
}

// showEvents shows the next events, for as long as they are due.
func (p *player) showEvents(due func(events.Event) bool) error {
	for ; len(p.pending) > 0 && due(p.pending[0]); p.pending = p.pending[1:] {
		e := p.pending[0]
		text := e.Time.Local().Format("15:04:05.000 ") + narrate.Verb(e) + " (" + e.Actor + ") " + narrate.DetailIn(p.view, e)
		if err := p.screen.Event(p.advance(e.Time), display.Visible(text, "")); err != nil {
			return err
		}
		p.started = p.started || e.Data.Type() == events.TypeStarted
	}
	return nil
}

// showChunk keeps output between the started and the finished event, whatever the clocks say.
func (p *player) showChunk(chunk frame.Chunk) error {
	err := p.showEvents(func(e events.Event) bool {
		return !p.started || e.Data.Type() != events.TypeFinished && !e.Time.After(chunk.Time)
	})
	if err != nil {
		return err
	}
	return p.screen.Chunk(p.advance(chunk.Time), chunk)
}
