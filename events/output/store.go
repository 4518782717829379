package output

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/stream"
)

// Removed and missing output are different things: the log accounts for the first.
var (
	ErrRemoved = errors.New("the output was removed to keep the store within its budget")
	ErrMissing = errors.New("stored output is missing or damaged: run `runclerk audit verify`")
)

// A Store is the OUTPUT stream.
//
// Each running execution has a lane, a subject that it shares with no other running one. So a
// reader finds its frames without passing anyone else's, and there are only as many subjects as
// there were executions at once.
type Store struct {
	stream *stream.Stream
	last   atomic.Uint64 // the highest sequence number seen
	floor  atomic.Uint64 // retention removed every frame below it
	// recent holds the latest small frames by sequence number, since most results need no others.
	recent [256]atomic.Pointer[Stored]
}

const (
	lanePrefix  = "output."
	allLanes    = lanePrefix + "*"
	recentBytes = 8 << 10
)

func laneSubject(lane int) string { return lanePrefix + strconv.Itoa(lane) }

// Stored is a frame with its sequence number.
type Stored struct {
	Seq uint64
	Frame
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

// Open returns the store. If there is none it creates one, whose first frame is numbered first.
func Open(ctx context.Context, js jetstream.JetStream, replicas int, first uint64) (*Store, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{
		Name: "OUTPUT", Subjects: []string{allLanes}, Replicas: replicas, FirstSeq: first, Duplicates: time.Second,
	})
	if err != nil {
		return nil, err
	}
	store := &Store{stream: s}
	store.last.Store(s.CachedInfo().State.LastSeq)
	return store, nil
}

// Last returns a sequence number that every future frame lies past.
func (s *Store) Last() uint64 { return s.last.Load() }

// State returns how the stream stands.
func (s *Store) State(ctx context.Context) (jetstream.StreamState, error) { return s.stream.State(ctx) }

// Append stores a frame durably.
func (s *Store) Append(ctx context.Context, lane int, f Frame) (uint64, error) {
	seq, err := s.stream.Append(ctx, laneSubject(lane), f)
	if err != nil {
		return 0, err
	}
	for last := s.last.Load(); seq > last && !s.last.CompareAndSwap(last, seq); {
		last = s.last.Load()
	}
	if len(f) <= recentBytes {
		s.recent[seq%uint64(len(s.recent))].Store(&Stored{seq, f})
	}
	return seq, nil
}

// Recover returns the extent of a running execution, from what its lane holds.
func (s *Store) Recover(ctx context.Context, x events.Execution) (Extent, error) {
	e := ExtentOf(x)
	msg, err := s.stream.GetLastMsgForSubject(ctx, laneSubject(e.Lane))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return e, nil
	} else if err != nil {
		return e, fmt.Errorf("finding the output of %s: %w", x.ID, err)
	}
	if f, err := ParseFrame(msg.Data); err == nil && f.ID() == x.ID {
		e.Last, e.Size = msg.Sequence, f.End()
	}
	return e, nil
}

// Remove deletes every frame below a sequence number. The log must say so first.
func (s *Store) Remove(ctx context.Context, before uint64) error {
	s.floor.Store(before)
	if state, err := s.State(ctx); err != nil || state.FirstSeq >= before {
		return err
	}
	return s.stream.Purge(ctx, jetstream.WithPurgeSequence(before))
}

// Frames yields an execution's frames past a sequence number, in order and with no hole. If the
// store lacks some, it ends with [ErrRemoved] or [ErrMissing].
func (s *Store) Frames(ctx context.Context, e Extent, after uint64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		at, known := [2]int64{}, after <= e.After
		after = max(after, e.After)
		for msg, err := range s.stream.Range(ctx, laneSubject(e.Lane), after, e.Last) {
			if err != nil {
				yield(Stored{}, err)
				return
			}
			f, err := ParseFrame(msg.Data)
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
		if after < e.Last && (!known || at != e.Size) {
			yield(Stored{}, s.absence(e))
		}
	}
}

// absence says why some of an extent's frames are not there.
func (s *Store) absence(e Extent) error {
	if e.After+1 < s.floor.Load() {
		return ErrRemoved
	}
	return ErrMissing
}

// Stream returns the stream itself, for copying it whole.
func (s *Store) Stream() *stream.Stream { return s.stream }

// Cut returns the sequence number below which the oldest frames take up at least so many bytes.
// It has to read them: frames differ in size a thousandfold, so an estimate could remove far too much.
func (s *Store) Cut(ctx context.Context, bytes uint64) (before uint64, err error) {
	const overhead = 30 // what JetStream counts for each message beside its subject and data
	var sum uint64
	for msg, err := range s.stream.Range(ctx, allLanes, 0, s.Last()) {
		if err != nil {
			return 0, err
		}
		before = msg.Sequence + 1
		if sum += uint64(len(msg.Data)+len(msg.Subject)) + overhead; sum >= bytes {
			break
		}
	}
	return before, nil
}
