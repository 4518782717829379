package client_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// threeFrames returns the stored output of an execution, which [wholeOutput] spells out.
func threeFrames() (first, second, third wire.Message) {
	id, now := events.NewID(), time.Now()
	a := frame.New(nil, id, [2]int64{}).Append(frame.Stdout, now, []byte("a")).Append(frame.Stderr, now, []byte("b"))
	b := frame.New(nil, id, a.End()).Append(frame.Stdout, now, []byte("c"))
	c := frame.New(nil, id, b.End()).Append(frame.Stderr, now, []byte("d"))
	return wire.Message{Seq: 10, Data: a}, wire.Message{Seq: 20, Data: b}, wire.Message{Seq: 30, Data: c}
}

const wholeOutput = "stdout a, stderr b, stdout c, stderr d, "

// readOutput returns what the client emits, and notes each time that it is idle.
func readOutput(t *testing.T, c *client.Client, follow bool) (text string, err error) {
	err = c.Output(t.Context(), "id", follow, func(chunk frame.Chunk) error {
		text += frame.StreamName(chunk.Stream) + " " + string(chunk.Data) + ", "
		return nil
	}, func() { text += "idle, " })
	return text, err
}

func TestOutput(t *testing.T) {
	first, second, third := threeFrames()
	again := wire.Message{Seq: 21, Data: second.Data}
	reply := func(list ...wire.Message) wire.Messages { return wire.Messages{List: list} }
	done := wire.Messages{Done: true}
	for _, c := range []struct {
		name    string
		follow  bool
		replies []wire.Messages
		want    string
		after   []uint64 // of each request
		err     error
	}{
		{name: "in order", replies: []wire.Messages{reply(first, second), reply(third), done}, want: wholeOutput, after: []uint64{0, 20, 30}},
		{name: "a frame stored twice", replies: []wire.Messages{reply(first, second), reply(again, third), done}, want: wholeOutput, after: []uint64{0, 20, 30}},
		{name: "a gap", replies: []wire.Messages{{List: []wire.Message{first, third}, Done: true}}, want: "stdout a, stderr b, ", after: []uint64{0}, err: frame.ErrMissing},
		{name: "so far", replies: []wire.Messages{reply(first), reply(), done}, want: "stdout a, stderr b, ", after: []uint64{0, 10}},
		{name: "following", follow: true, replies: []wire.Messages{reply(), reply(first, second, third), done}, want: "idle, " + wholeOutput, after: []uint64{0, 0, 30}},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, caller := newDaemon(t, nil)
			heard := answer(d, wire.OpFrames, func(before int, _ wire.ReadFrames) (wire.Messages, error) {
				return c.replies[min(before, len(c.replies)-1)], nil
			})
			got, err := readOutput(t, caller, c.follow)
			if got != c.want || !errors.Is(err, c.err) {
				t.Errorf("got %q, %v, want %q, %v", got, err, c.want, c.err)
			}
			var after []uint64
			for _, read := range heard() {
				after = append(after, read.After)
				if waits := read.WaitMS > 0; waits != c.follow {
					t.Errorf("a request waits for %d ms", read.WaitMS)
				}
			}
			if !slices.Equal(after, c.after) {
				t.Errorf("read after %v, want %v", after, c.after)
			}
		})
	}
}

func TestOutputGoesOnAfterALostConnection(t *testing.T) {
	first, second, third := threeFrames()
	next := map[uint64]wire.Message{0: first, first.Seq: second, second.Seq: third}
	d, c := newDaemon(t, nil)
	heard := answer(d, wire.OpFrames, func(before int, read wire.ReadFrames) (wire.Messages, error) {
		if before == 1 {
			d.hangUp()
		}
		return wire.Messages{List: []wire.Message{next[read.After]}, Done: read.After == second.Seq}, nil
	})
	got, err := readOutput(t, c, true)
	if got != wholeOutput || err != nil || len(heard()) != 4 {
		t.Errorf("got %q, %v after %d requests", got, err, len(heard()))
	}
}

func TestHistoryReadsPagesUpToItsLimit(t *testing.T) {
	for limit, want := range map[int]string{0: "654321", 3: "654", 4: "6543", 9: "654321"} {
		d, c := newDaemon(t, nil)
		heard := answer(d, wire.OpHistory, func(_ int, filter wire.Filter) (page wire.HistoryPage, err error) {
			newest := uint64(6)
			if filter.Before > 0 {
				newest = filter.Before - 1
			}
			page.Records = []json.RawMessage{strconv.AppendUint(nil, newest, 10), strconv.AppendUint(nil, newest-1, 10)}
			if newest > 2 {
				page.Next = newest - 1
			}
			return page, nil
		})
		var got string
		for row, err := range c.History(t.Context(), wire.Filter{Limit: limit}) {
			must(t, err)
			got += string(row)
		}
		if got != want || len(heard()) != (len(want)+1)/2 {
			t.Errorf("with limit %d, got %s in %d pages, want %s", limit, got, len(heard()), want)
		}
	}
}
