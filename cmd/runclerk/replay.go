package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/attach"
	"github.com/runclerk/runclerk/ops/replay"
	"github.com/runclerk/runclerk/orchestrator/client"
)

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
				return replay.Play(cmd.Context(), a.client, t, speed, liveScreen{time.Now()})
			}
			cast, err := replay.NewCast(os.Stdout, t.Record())
			if err != nil {
				return err
			}
			return errors.Join(replay.Play(cmd.Context(), a.client, t, speed, cast), cast.Close())
		},
	}
	cmd.Flags().Float64Var(&speed, "speed", 1, "play `N` times as fast")
	cmd.Flags().BoolVar(&asciicast, "asciicast", false, "write an asciicast v2 file to stdout")
	return cmd
}

// A liveScreen is the terminal: output goes to its own stream, and events to stderr.
type liveScreen struct{ began time.Time }

func (s liveScreen) Event(at time.Duration, text string) error {
	time.Sleep(time.Until(s.began.Add(at)))
	say("%s", text)
	return nil
}

func (s liveScreen) Chunk(at time.Duration, chunk frame.Chunk) error {
	time.Sleep(time.Until(s.began.Add(at)))
	return attach.CopyTo([2]*os.File{os.Stdout, os.Stderr})(chunk)
}
