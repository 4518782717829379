// Package output keeps what executions print, byte for byte, in the OUTPUT stream, and reads it
// back whole or in part. It does not know whose output a reader may see.
package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// ErrRemoved means that output was removed on purpose, as the log records. Compare [frame.ErrMissing].
var ErrRemoved = errors.New("the output was removed to keep the store within its budget")

// A Store is the OUTPUT stream.
//
// Each running execution has a lane, a subject that it shares with no other running one. So a
// reader finds its frames without passing anyone else's, and there are only as many subjects as
// there were executions at once.
type Store struct {
	stream       *stream.Stream
	last         atomic.Uint64 // the highest sequence number seen
	floor        atomic.Uint64 // retention removed every frame below it
	groupFloors  sync.Map      // the same for each group of lanes: int to uint64
	bytesAtStart uint64
	// recent holds the latest small frames by sequence number, since most results need no others.
	recent [256]atomic.Pointer[Stored]
}

const (
	lanePrefix  = "output."
	allLanes    = lanePrefix + "*"
	recentBytes = 8 << 10
)

// Subject returns the subject of a lane's frames.
func Subject(lane int) string { return lanePrefix + strconv.Itoa(lane) }

// Stored is a frame with its sequence number.
type Stored struct {
	Seq uint64
	frame.Frame
}

// An Extent locates one execution's output.
type Extent struct {
	ID          string
	Lane        int
	After, Last uint64 // its frames lie past After, up to Last
	Size        [2]int64
}

// ExtentOf returns the extent that the log records: all of a finished execution's output, and
// none of a running one's.
func ExtentOf(x events.Execution) Extent {
	e := Extent{ID: x.ID}
	if x.Started != nil {
		e.Lane, e.After = x.Started.Lane, x.Started.After
	}
	if x.Finished != nil {
		e.Last, e.Size = x.Finished.LastFrame, [2]int64{x.Finished.Stdout.Bytes, x.Finished.Stderr.Bytes}
	}
	return e
}

// Open returns the store, and creates an empty one if there is none.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{
		Name: "OUTPUT", Subjects: []string{allLanes}, Replicas: replicas, DenyDelete: true, Duplicates: time.Second,
		// This limit is never reached. Setting one makes JetStream use 4 MB blocks instead of 8 MB, and heavy output
		// keeps about ten blocks in memory.
		MaxMsgsPerSubject: 1 << 62,
	})
	if err != nil {
		return nil, err
	}
	store := &Store{stream: s, bytesAtStart: s.CachedInfo().State.Bytes}
	store.last.Store(s.CachedInfo().State.LastSeq)
	return store, nil
}

// Last returns a sequence number that every future frame lies past.
func (s *Store) Last() uint64 { return s.last.Load() }

// BytesAtStart returns the size of the store when it was opened.
func (s *Store) BytesAtStart() uint64 { return s.bytesAtStart }

// State returns the stream's current state.
func (s *Store) State(ctx context.Context) (jetstream.StreamState, error) { return s.stream.State(ctx) }

// Append stores a frame durably.
func (s *Store) Append(ctx context.Context, lane int, f frame.Frame) (uint64, error) {
	seq, err := s.stream.Append(ctx, Subject(lane), f)
	if err != nil {
		return 0, err
	}
	for last := s.last.Load(); seq > last && !s.last.CompareAndSwap(last, seq); {
		last = s.last.Load()
	}
	if len(f) <= recentBytes {
		s.recent[seq%uint64(len(s.recent))].Store(&Stored{seq, bytes.Clone(f)})
	}
	return seq, nil
}

// Reach makes sure that every future frame lies past a sequence number. The log refers to frames by
// number, so a stream that has lost its end must not give those numbers out again. Nobody else may
// be appending.
func (s *Store) Reach(ctx context.Context, seq uint64) error {
	state, err := s.State(ctx)
	if err == nil && state.Msgs == 0 && state.LastSeq < seq {
		state.LastSeq, err = seq, s.stream.Purge(ctx, jetstream.WithPurgeSequence(seq+1))
	}
	// JetStream can skip numbers only by dropping all earlier messages, so fill the gap with placeholders.
	for err == nil && state.LastSeq < seq {
		holes := make([]*nats.Msg, min(seq-state.LastSeq, 1000))
		for i := range holes {
			holes[i] = &nats.Msg{Subject: lanePrefix + "hole", Data: []byte{0}}
		}
		state.LastSeq, err = state.LastSeq+uint64(len(holes)), s.stream.AppendAll(ctx, holes)
	}
	s.last.Store(state.LastSeq)
	return err
}

// Recover returns the extent of a running execution, from what its lane holds.
func (s *Store) Recover(ctx context.Context, x events.Execution) (Extent, error) {
	e := ExtentOf(x)
	msg, err := s.stream.Last(ctx, Subject(e.Lane))
	if err == nil && msg == nil {
		return e, nil
	} else if err != nil {
		return e, fmt.Errorf("finding the output of %s: %w", x.ID, err)
	}
	if f, err := frame.Parse(msg.Data); err == nil && f.ID() == x.ID {
		e.Last, e.Size = msg.Sequence, f.End()
	}
	return e, nil
}

// Removed records that, according to the log, every frame below a sequence number was removed on purpose.
func (s *Store) Removed(before uint64) { s.floor.Store(before) }

// Remove deletes every frame below a sequence number. The log must record the removal first.
func (s *Store) Remove(ctx context.Context, before uint64) error {
	s.Removed(before)
	if state, err := s.State(ctx); err != nil || state.FirstSeq >= before {
		return err
	}
	return s.stream.Purge(ctx, jetstream.WithPurgeSequence(before))
}

// Frames yields an execution's frames past a sequence number, in order and with no hole. If the
// store lacks some, it ends with [ErrRemoved] or [frame.ErrMissing].
func (s *Store) Frames(ctx context.Context, e Extent, after uint64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		at, known := [2]int64{}, after <= e.After
		after = max(after, e.After)
		for _, source := range s.stream.Sources() {
			for msg, err := range source.Range(ctx, Subject(e.Lane), after, e.Last) {
				if err != nil {
					yield(Stored{}, err)
					return
				}
				f, err := frame.Parse(msg.Data)
				if err != nil || f.ID() != e.ID || known && f.End() == at {
					continue // The lane's previous owner, or a frame stored twice after a lost acknowledgement.
				}
				if known && f.Start() != at {
					break
				}
				at, known, after = f.End(), true, msg.Sequence
				if !yield(Stored{msg.Sequence, f}, nil) {
					return
				}
			}
			if after >= e.Last || known && at == e.Size {
				return
			}
		}
		yield(Stored{}, s.absence(e))
	}
}

// absence says why some of an extent's frames are not there.
func (s *Store) absence(e Extent) error {
	if e.After+1 < s.floorOf(events.GroupOfLane(e.Lane)) {
		return ErrRemoved
	}
	return frame.ErrMissing
}

// Stream returns the stream itself, for copying it whole.
func (s *Store) Stream() *stream.Stream { return s.stream }

// Cut returns the sequence number below which the oldest frames take up at least so many bytes.
// It has to read them: frames differ in size a thousandfold, so an estimate could remove far too much.
func (s *Store) Cut(ctx context.Context, bytes uint64) (before uint64, err error) {
	var sum uint64
	last := s.Last()
	for msg, err := range s.stream.Range(ctx, stream.All, 0, last) {
		if err != nil {
			return 0, err
		}
		sum += storedBytes(msg)
		if sum >= bytes {
			return msg.Sequence + 1, nil
		}
	}
	return last + 1, nil
}
