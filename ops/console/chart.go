package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

const (
	// chartRows is how many executions the chart covers, so that its cost does not grow with the history.
	chartRows = 200
	chartBars = 30
)

// A chart has a bar for each equal stretch of time. Heights are out of 100.
type chart struct {
	From, To         time.Time
	Total            int
	Legend           []tally
	Bars             []bar
	Median, Greatest time.Duration
}

type tally struct {
	Tone, Name string
	Count      int
}

type bar struct {
	Link, Outcomes, Durations string
	Parts                     []part // by outcome, from the bottom
	Median, Greatest          float64

	counts    map[string]int // by tone
	total     int
	durations []time.Duration
}

type part struct {
	Tone      string
	Y, Height float64
}

// newChart returns nil if there are too few executions to show a trend.
func newChart(records []wire.Record, link func(from, to time.Time) string) *chart {
	if len(records) < 2 {
		return nil
	}
	first, last := records[0].RequestedAt, records[0].RequestedAt
	for i := range records { // Their order is the log's, and clocks step back.
		first, last = min(first, records[i].RequestedAt), max(last, records[i].RequestedAt)
	}
	step := (last-first)/chartBars + 1
	bars := max((last-first)/step+1, chartBars/3)
	first = last + 1 - step*bars
	c := &chart{From: time.Unix(first, 0), To: time.Unix(last, 0), Total: len(records), Bars: make([]bar, bars), Legend: []tally{
		{Tone: "good", Name: "succeeded"}, {Tone: "bad", Name: "failed"}, {Tone: "idle", Name: "called off"},
		{Tone: "wait", Name: "waiting"}, {Tone: "busy", Name: "under way"},
	}}
	var all []time.Duration
	tallest := 0
	for i := range records {
		b := &c.Bars[(records[i].RequestedAt-first)/step]
		if b.counts == nil {
			b.counts = map[string]int{}
		}
		b.counts[tone(records[i].Status)]++
		b.total++
		tallest = max(tallest, b.total)
		if d, ran := records[i].Duration(); ran {
			b.durations, all = append(b.durations, d), append(all, d)
		}
	}
	c.Median, c.Greatest = spread(all)
	for i := range c.Bars {
		if b := &c.Bars[i]; b.total > 0 {
			from := time.Unix(first+int64(i)*step, 0)
			b.Link = link(from, from.Add(time.Duration(step)*time.Second))
			c.draw(b, clock(from), tallest)
		}
	}
	return c
}

func (c *chart) draw(b *bar, when string, tallest int) {
	var said []string
	y := 0.0
	for i, t := range c.Legend {
		if n := b.counts[t.Tone]; n > 0 {
			height := 100 * float64(n) / float64(tallest)
			b.Parts, y = append(b.Parts, part{t.Tone, y, height}), y+height
			said = append(said, fmt.Sprint(n, " ", t.Name))
			c.Legend[i].Count += n
		}
	}
	b.Outcomes = when + ": " + strings.Join(said, ", ")
	if median, greatest := spread(b.durations); greatest > 0 {
		height := func(d time.Duration) float64 { return max(2, 100*float64(d)/float64(c.Greatest)) }
		b.Median, b.Greatest = height(median), height(greatest)
		b.Durations = fmt.Sprintf("%s: median %s, longest %s", when, narrate.Duration(median), narrate.Duration(greatest))
	}
}

func spread(durations []time.Duration) (median, greatest time.Duration) {
	if len(durations) == 0 {
		return 0, 0
	}
	slices.Sort(durations)
	return durations[len(durations)/2], durations[len(durations)-1]
}
