// Package journal keeps the event log in the LOG stream. It appends and reads, and checks the hash
// chain as it does; it decides nothing.
//
// One message holds one batch: the events that were committed together, one a line. A message is
// stored whole or not at all and costs one fsync, where JetStream's own atomic batches cost six.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// Subject is that of every batch. One fixed subject keeps JetStream's index small however many executions there are.
const Subject = "log"

// A Journal is the LOG stream.
type Journal struct {
	stream *stream.Stream
	report func(Damage) error
}

// Stream returns the stream itself, for copying it whole.
func (j *Journal) Stream() *stream.Stream { return j.stream }

// Open returns the journal, and creates an empty one if there is none.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Journal, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{
		Name: "LOG", Subjects: []string{Subject}, Replicas: replicas, DenyPurge: true, DenyDelete: true,
		Duplicates: time.Second, // The window is read again at every start, and nothing relies on it.
	})
	return &Journal{stream: s, report: func(d Damage) error { return d.Break }}, err
}

// A Position is a place in the journal: the end of a batch.
type Position struct {
	events.Head
	Batch uint64 `json:"batch"`
}

// A Batch is the events of one message, and the position that follows them.
type Batch struct {
	Position
	Events []events.Event
	Lines  [][]byte // the stored form of each event
}

// State describes the stream as a whole.
type State struct {
	Last  uint64 // the number of the last batch
	Whole bool   // no batch before it is missing
	Bytes uint64
}

// State returns the stream's current state.
func (j *Journal) State(ctx context.Context) (State, error) {
	s, err := j.stream.State(ctx)
	return State{Last: s.LastSeq, Whole: s.Msgs == s.LastSeq, Bytes: s.Bytes}, err
}

// Lines returns the stored lines of one batch, or none if it is missing.
func (j *Journal) Lines(ctx context.Context, batch uint64) ([][]byte, error) {
	msg, err := j.stream.Next(ctx, Subject, batch)
	if err != nil || msg == nil || msg.Sequence != batch {
		return nil, err
	}
	return split(msg.Data), nil
}

// Read yields the batches that follow a position, up to last. Where the chain does not hold it
// yields an [*events.Break] and ends.
func (j *Journal) Read(ctx context.Context, from Position, last uint64) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		at := from
		fail := func(damage Damage) {
			if from.Batch == 0 {
				yield(Batch{}, j.report(damage))
			} else { // The fault may be in the caller's position, not the log.
				yield(Batch{}, damage.Break)
			}
		}
		for next := j.fetch(ctx, at.Batch, last); ; {
			window, err := next()
			if err != nil {
				yield(Batch{}, err)
				return
			} else if len(window) == 0 {
				break
			}
			next = j.fetch(ctx, window[len(window)-1].Sequence, last)
			for _, msg := range window {
				batch, broken := decode(at, msg)
				if broken != nil {
					fail(Damage{Break: broken})
					return
				}
				if !yield(batch, nil) {
					return
				}
				at = batch.Position
			}
		}
		if at.Batch < last {
			fail(Damage{&events.Break{Seq: at.Seq + 1, Reason: unreadable}, at.Batch + 1})
		}
	}
}

// fetch starts to read a window, and returns a function that waits for it.
func (j *Journal) fetch(ctx context.Context, after, last uint64) func() ([]stream.Message, error) {
	window := sync.OnceValues(func() ([]stream.Message, error) { return j.stream.Window(ctx, Subject, after, last) })
	go window() //nolint:errcheck // The caller gets the error.
	return window
}

func decode(after Position, msg stream.Message) (Batch, *events.Break) {
	batch := Batch{Position: Position{after.Head, msg.Sequence}, Lines: split(msg.Data)}
	batch.Events = make([]events.Event, 0, len(batch.Lines))
	for _, line := range batch.Lines {
		env, err := events.ParseEnvelope(line)
		var e events.Event
		if err == nil {
			e, err = env.Event()
		}
		if err != nil {
			return batch, &events.Break{Seq: batch.Seq + 1, Reason: err.Error()}
		}
		if broken, ok := errors.AsType[*events.Break](batch.Follow(env, events.Hash(line))); ok {
			return batch, broken
		}
		batch.Events = append(batch.Events, e)
	}
	return batch, nil
}

// Holds reports whether the journal still has the event that a position ends with.
func (j *Journal) Holds(ctx context.Context, p Position) (bool, error) {
	if p.Batch == 0 {
		return true, nil
	}
	lines, err := j.Lines(ctx, p.Batch)
	return len(lines) > 0 && events.Hash(lines[len(lines)-1]) == p.Hash, err
}

// Write stores JSON Lines as the batch that follows the one numbered after. It fails if any other
// writer got there first, which is the fence against a stale leader.
func (j *Journal) Write(ctx context.Context, after uint64, lines []byte) error {
	if err := j.stream.AppendAfter(ctx, after, Subject, lines); err != nil {
		return fmt.Errorf("writing the log: %w", err)
	}
	return nil
}

func split(data []byte) [][]byte {
	return bytes.Split(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"))
}
