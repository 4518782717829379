package console

import (
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestTheChartCountsEachExecutionInItsStretchOfTime(t *testing.T) {
	record := func(at int64, status events.Status, ms int64) wire.Record {
		return wire.Record{RequestedAt: at, Status: status, DurationMS: &ms}
	}
	c := newChart([]wire.Record{
		record(1295, events.Succeeded, 100), record(1299, events.TimedOut, 900), record(1290, events.Succeeded, 200),
		record(1290, events.Succeeded, 400), record(1000, events.Failed, 450),
	}, func(from, to time.Time) string { return to.Sub(from).String() })
	first, last := c.Bars[0], c.Bars[chartBars-1]
	if !slices.Equal(first.Parts, []part{{"bad", 0, 25}}) || !slices.Equal(last.Parts, []part{{"good", 0, 75}, {"bad", 75, 25}}) {
		t.Errorf("the outcomes are drawn as %v and %v", first.Parts, last.Parts)
	}
	if c.Median != 400*time.Millisecond || first.Greatest != 50 || last.Greatest != 100 || last.Link != "10s" {
		t.Errorf("the median is %s, and the bars are %+v and %+v", c.Median, first, last)
	}
}
