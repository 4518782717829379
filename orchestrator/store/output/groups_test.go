package output_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

func TestATrimTakesTheOldestOutputOfWhoeverHasMost(t *testing.T) {
	ctx, s := t.Context(), open(t)
	write := func(actor string, lane int) output.Extent {
		e := output.Extent{ID: events.NewID(), Lane: events.GroupOfActor(actor) + lane, After: s.Last()}
		frame := frame.New(nil, e.ID, e.Size).Append(frame.Stdout, time.Now(), []byte(strings.Repeat("x", 10_000)))
		var err error
		e.Last, err = s.Append(ctx, e.Lane, frame)
		must(t, err)
		e.Size = frame.End()
		return e
	}
	stands := func(extents []output.Extent) (marks string) {
		for _, e := range extents {
			for _, err := range s.Frames(ctx, e, 0) {
				if errors.Is(err, output.ErrRemoved) {
					marks += "-"
					continue
				}
				must(t, err)
				marks += "+"
			}
		}
		return marks
	}
	quiet := []output.Extent{write("bob", 0), write("bob", 0)}
	var busy, flood []output.Extent
	for i := range 8 {
		flood = append(flood, write("alice", i%2))
		if i < 5 {
			busy = append(busy, write("carol", 0))
		}
	}
	tally := output.Tally{Store: s, Grain: 1}
	for _, want := range []string{"++ +++++ --++++++", "++ -++++ ----++++"} {
		trims, err := tally.Plan(ctx, 20_000)
		must(t, err)
		for _, trim := range trims {
			s.Trimmed(trim)
		}
		must(t, s.Trim(ctx))
		if got := stands(quiet) + " " + stands(busy) + " " + stands(flood); got != want {
			t.Errorf("bob's, carol's and alice's stand as %q, and should as %q", got, want)
		}
	}
}
