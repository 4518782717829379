package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A screen shows a replay. Each time counts from the replay's start.
type screen interface {
	event(at time.Duration, text string) error
	chunk(at time.Duration, chunk frame.Chunk) error
}

func (a *app) replay() *cobra.Command {
	var speed float64
	var asciicast bool
	cmd := &cobra.Command{
		Use:   "replay ID",
		Short: "Play an execution's events and output back in their own timing; nothing is run",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !(speed >= 0.001) {
				return errors.New("--speed must be above 0: 2 is twice as fast, and inf makes no pause")
			}
			t, err := client.Call(cmd.Context(), a.client, wire.OpTimeline, wire.Look{ID: args[0]})
			if err != nil {
				return err
			}
			if !asciicast {
				return a.play(cmd.Context(), t, speed, liveScreen{time.Now()})
			}
			cast, err := newCast(t.Execution)
			if err != nil {
				return err
			}
			return errors.Join(a.play(cmd.Context(), t, speed, cast), cast.close())
		},
	}
	cmd.Flags().Float64Var(&speed, "speed", 1, "play `N` times as fast")
	cmd.Flags().BoolVar(&asciicast, "asciicast", false, "write an asciicast v2 file to stdout")
	return cmd
}

// longestWait bounds a pause before the start: an approval may have taken an hour.
const longestWait = 2 * time.Second

func (a *app) play(ctx context.Context, t wire.Timeline, speed float64, s screen) error {
	timeline, err := client.ParseLines(t.Lines)
	if err != nil {
		return err
	}
	var elapsed time.Duration
	last, started := t.Execution.RequestedAt, false
	advance := func(to time.Time) time.Duration {
		if step := to.Sub(last); step > 0 { // Clocks step back, and a worker's is not the server's.
			if last = to; !started {
				step = min(step, longestWait)
			}
			elapsed += time.Duration(float64(step) / speed)
		}
		return elapsed
	}
	tell := func(due func(events.Event) bool) error {
		for ; len(timeline) > 0 && due(timeline[0]); timeline = timeline[1:] {
			e := timeline[0]
			text := e.Time.Local().Format("15:04:05.000 ") + narrate.Verb(e) + " (" + e.Actor + ") " + narrate.Detail(e)
			if err := s.event(advance(e.Time), terminal.Line(text)); err != nil {
				return err
			}
			started = started || e.Data.Type() == events.TypeStarted
		}
		return nil
	}
	err = a.client.Output(ctx, t.Execution.ID, false, func(chunk frame.Chunk) error {
		if err := tell(func(e events.Event) bool {
			return !started || e.Data.Type() != events.TypeFinished && !e.Time.After(chunk.Time)
		}); err != nil {
			return err
		}
		return s.chunk(advance(chunk.Time), chunk)
	}, nil)
	return errors.Join(tell(func(events.Event) bool { return true }), err)
}

// A liveScreen is the terminal: output goes to its own stream, and events to stderr.
type liveScreen struct{ began time.Time }

func (s liveScreen) event(at time.Duration, text string) error {
	time.Sleep(time.Until(s.began.Add(at)))
	say("%s", text)
	return nil
}

func (s liveScreen) chunk(at time.Duration, chunk frame.Chunk) error {
	time.Sleep(time.Until(s.began.Add(at)))
	return copyTo([2]*os.File{os.Stdout, os.Stderr})(chunk)
}

// A cast is an asciicast v2 file. Events become its markers.
type cast struct {
	out     *bufio.Writer
	at      time.Duration
	partial [2][]byte // the start of a character that the stream's next chunk ends
}

func newCast(x events.Execution) (*cast, error) {
	c := &cast{out: bufio.NewWriter(os.Stdout)}
	return c, json.NewEncoder(c.out).Encode(struct {
		Version   int    `json:"version"`
		Width     int    `json:"width"`
		Height    int    `json:"height"`
		Timestamp int64  `json:"timestamp"`
		Title     string `json:"title"`
	}{2, 120, 40, x.RequestedAt.Unix(), narrate.Command(x.Requested)})
}

func (c *cast) write(at time.Duration, code, data string) error {
	c.at = at
	return json.NewEncoder(c.out).Encode([]any{at.Round(time.Microsecond).Seconds(), code, data})
}

func (c *cast) event(at time.Duration, text string) error { return c.write(at, "m", text) }

func (c *cast) chunk(at time.Duration, chunk frame.Chunk) error {
	data := slices.Concat(c.partial[chunk.Stream], chunk.Data)
	whole := len(data) - display.PartialRune(data)
	c.partial[chunk.Stream] = bytes.Clone(data[whole:])
	// The task wrote to a pipe, so no terminal driver added the carriage returns.
	return c.write(at, "o", string(bytes.ReplaceAll(data[:whole], []byte("\n"), []byte("\r\n"))))
}

func (c *cast) close() error {
	if rest := slices.Concat(c.partial[:]...); len(rest) > 0 {
		if err := c.write(c.at, "o", string(rest)); err != nil {
			return err
		}
	}
	return c.out.Flush()
}
