// Package texts keeps, in the TEXTS stream, the words that belong to an event and may have to be erased.
// It returns no text that differs from its digest, and does not know who may read one.
//
// A text's subject is that of its event's neighbourhood in the log. So a million commands need few
// subjects, a page of the history needs few reads, and a copy of the stream may renumber its messages.
package texts

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// ErrMissing means that no stored text has the digest that the log records.
var ErrMissing = errors.New("a text that the log refers to is missing or altered: run `runclerk audit verify`")

const (
	subjectPrefix = string(wire.TextStream) + "."
	allSubjects   = subjectPrefix + "*"
	recentBytes   = 8 << 10
)

func subject(seq uint64) string {
	return subjectPrefix + strconv.FormatUint(seq/wire.EventsPerTextSubject, 10)
}

// A Store is the TEXTS stream.
type Store struct {
	stream *stream.Stream
	staged sync.Map // by digest: the texts of the events that are being decided
	// recent holds the latest small texts by digest, since most results need no others.
	recent *lru.Cache[string, events.Text]
}

// Open returns the store, and creates an empty one if there is none.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{
		Name: strings.ToUpper(string(wire.TextStream)), Subjects: []string{allSubjects}, Replicas: replicas, DenyPurge: true, Duplicates: time.Second,
	})
	if err != nil {
		return nil, err
	}
	recent, err := lru.New[string, events.Text](256)
	return &Store{stream: s, recent: recent}, err
}

// Stream returns the stream itself, for copying it whole.
func (s *Store) Stream() *stream.Stream { return s.stream }

// Stage has a text, if it is not nil, stored together with the event that has its digest.
// Call unstage once that event is durable or refused.
func (s *Store) Stage(text events.Text) (unstage func()) {
	if text == nil {
		return func() {}
	}
	digest := text.Digest()
	s.staged.Store(digest, text)
	return func() { s.staged.Delete(digest) }
}

// Write starts to store the staged texts of a batch of events, and returns a function that waits until they
// are durable. The caller writes the batch itself meanwhile, so that a command waits for one fsync and not two.
func (s *Store) Write(ctx context.Context, batch []events.Event) (wait func() error) {
	var refs []events.TextRef
	for _, e := range batch {
		if ref, ok := e.Text(); ok {
			refs = append(refs, ref)
		}
	}
	if len(refs) == 0 {
		return func() error { return nil }
	}
	done := make(chan error, 1)
	go func() { done <- s.write(ctx, refs) }()
	return func() error { return <-done }
}

func (s *Store) write(ctx context.Context, refs []events.TextRef) error {
	for _, ref := range refs {
		staged, _ := s.staged.Load(ref.Digest)
		text, ok := staged.(events.Text)
		if !ok {
			return errors.New("an event's text was not staged")
		}
		if err := s.stream.AppendAtLeastOnce(ctx, subject(ref.Seq), text); err != nil {
			return err
		}
		if len(text) <= recentBytes {
			s.recent.Add(ref.Digest, text)
		}
	}
	return nil
}

// Get returns one text, or [ErrMissing].
func (s *Store) Get(ctx context.Context, ref events.TextRef) (events.Text, error) {
	return s.Reader().Get(ctx, ref)
}

// A Reader keeps the texts that it has passed on the way to one, since those are mostly wanted next.
// It is not safe for concurrent use.
type Reader struct {
	store   *Store
	subject string
	texts   map[string]events.Text // of that subject, by digest
}

// Reader returns a reader for a run of neighbouring executions.
func (s *Store) Reader() *Reader { return &Reader{store: s} }

// Get returns a text, or [ErrMissing].
func (r *Reader) Get(ctx context.Context, ref events.TextRef) (events.Text, error) {
	if text, ok := r.store.recent.Get(ref.Digest); ok {
		return text, nil
	}
	if r.subject != subject(ref.Seq) {
		r.subject, r.texts = subject(ref.Seq), map[string]events.Text{}
	}
	for _, source := range r.store.stream.Sources() {
		if r.texts[ref.Digest] != nil {
			break
		}
		for msg, err := range source.Range(ctx, r.subject, 0, math.MaxInt64) {
			if err != nil {
				return nil, err
			}
			r.texts[events.Hash(msg.Data)] = msg.Data
		}
	}
	if text := r.texts[ref.Digest]; text.ID() != "" {
		return text, nil
	}
	return nil, ErrMissing
}

// Delete deletes the texts of an execution, given the events that have one. The log must record that first.
func (s *Store) Delete(ctx context.Context, id string, seqs []uint64) error {
	defer s.recent.Purge()
	sources := s.stream.Sources()
	for _, seq := range seqs {
		for msg, err := range sources[len(sources)-1].Range(ctx, subject(seq), 0, math.MaxInt64) {
			if err == nil && events.Text(msg.Data).ID() == id {
				err = s.stream.DeleteMsg(ctx, msg.Sequence)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DropStrays removes the last texts, for as long as stray says that their events never reached the log.
// Nobody could ask for those to be erased. Nobody else may be appending.
func (s *Store) DropStrays(ctx context.Context, stray func(events.Text) (bool, error)) error {
	for {
		msg, err := s.stream.Last(ctx, allSubjects)
		if err != nil || msg == nil {
			return err
		}
		drop, err := stray(msg.Data)
		if err != nil || !drop {
			return err
		}
		if err := s.stream.SecureDeleteMsg(ctx, msg.Sequence); err != nil {
			return err
		}
	}
}
