package journal_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

func open(t *testing.T) *journal.Journal {
	j, err := journal.Open(t.Context(), streamtest.Start(t), 1)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// event returns an event that can stand at seq.
func event(seq uint64, text string) []events.Event {
	if seq == 1 {
		return []events.Event{{Seq: 1, Actor: text, Data: &events.Opened{Log: "L"}}}
	}
	return []events.Event{{Seq: seq, Actor: text, Data: &events.Untrusted{}}}
}

func read(t *testing.T, j *journal.Journal) (batches []journal.Batch, err error) {
	state, err := j.State(t.Context())
	if err != nil {
		return nil, err
	}
	for batch, err := range j.Read(t.Context(), journal.Position{}, state.Last) {
		if err != nil {
			return batches, err
		}
		batches = append(batches, batch)
	}
	return batches, nil
}

func TestWhatQueuesUpBecomesOneBatchOfBoundedSize(t *testing.T) {
	j := open(t)
	var told []journal.Position
	a := j.NewAppender(journal.Position{}, journal.Owner{Committed: func(b journal.Batch) error {
		told = append(told, b.Position)
		return nil
	}})
	var last *journal.Commit
	for seq := range uint64(30) {
		last = a.Append(event(seq+1, strings.Repeat("x", 100<<10)))
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		_ = last.Wait()
		stop()
	}()
	if err := errors.Join(a.Run(ctx), last.Wait()); err != nil {
		t.Fatal(err)
	}
	batches, err := read(t, j)
	if err != nil || len(batches) != 3 || batches[2].Seq != 30 || !slices.EqualFunc(batches, told, func(b journal.Batch, p journal.Position) bool { return b.Position == p }) {
		t.Fatalf("%d batches, told %v: %v", len(batches), told, err)
	}
	if err := a.Append(event(31, "")).Wait(); !errors.Is(err, journal.ErrStopped) {
		t.Errorf("after the end: %v", err)
	}
	other := told[1]
	other.Hash = told[0].Hash
	for p, want := range map[journal.Position]bool{told[1]: true, other: false, {Batch: 4}: false} {
		if got, err := j.Holds(t.Context(), p); got != want || err != nil {
			t.Errorf("Holds(%v) = %t, %v", p, got, err)
		}
	}
}

func TestOfRivalAppendersOnlyOneWrites(t *testing.T) {
	j := open(t)
	var rivals sync.WaitGroup
	winners := make(chan string, 4)
	for _, name := range []string{"a", "b", "c", "d"} {
		a := j.NewAppender(journal.Position{}, journal.Owner{Committed: func(journal.Batch) error { return nil }})
		ctx, stop := context.WithCancel(t.Context())
		rivals.Go(func() { _ = a.Run(ctx) })
		rivals.Go(func() {
			defer stop()
			for seq := range uint64(20) {
				if a.Append(event(seq+1, name)).Wait() == nil && seq == 19 {
					winners <- name
				}
			}
		})
	}
	rivals.Wait()
	batches, err := read(t, j)
	if err != nil || len(winners) != 1 || len(batches) != 20 {
		t.Fatalf("%d winners, %d batches: %v", len(winners), len(batches), err)
	}
	winner := <-winners
	if slices.ContainsFunc(batches, func(b journal.Batch) bool { return b.Events[0].Actor != winner }) {
		t.Errorf("someone other than %s wrote", winner)
	}
}

func TestReadingStopsWhereTheChainBreaks(t *testing.T) {
	j := open(t)
	var head events.Head
	for seq := range uint64(2500) { // more than one window
		line, _ := head.Extend(event(seq+1, "a")[0])
		if seq+1 == 2400 {
			line = []byte(strings.Replace(string(line), `"actor":"a"`, `"actor":"b"`, 1))
		}
		if err := j.Write(t.Context(), seq, append(line, '\n')); err != nil {
			t.Fatal(err)
		}
	}
	batches, err := read(t, j)
	if at, ok := errors.AsType[*events.Break](err); !ok || at.Seq != 2400 || len(batches) != 2400 {
		t.Errorf("%d batches: %v", len(batches), err)
	}
}
