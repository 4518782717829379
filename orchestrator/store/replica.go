package store

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// Follow brings the read model up to the log's end, and writes nothing else.
func Follow(ctx context.Context, config Config) error {
	s, err := OpenStreams(ctx, config)
	if err != nil {
		return err
	}
	defer s.Close()
	state, err := s.Journal.State(ctx)
	if err == nil {
		s.History, err = history.Open(ctx, config.Dir.Path(datadir.History), s.Journal, state.Last, config.Progress)
	}
	return err
}

// StreamName returns JetStream's name for a stream.
func StreamName(name wire.StreamName) string { return strings.ToUpper(string(name)) }

// StreamNames returns JetStream's names for the streams.
func StreamNames() (names []string) {
	for _, name := range wire.Streams() {
		names = append(names, StreamName(name))
	}
	return names
}

// DeleteStreams deletes the streams of a cluster that was never founded.
func DeleteStreams(ctx context.Context, config Config) error {
	js, err := config.JetStream()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	for _, name := range StreamNames() {
		if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}

// CopyTo fills empty streams with these. Batches and frames keep their numbers.
func (s *Store) CopyTo(ctx context.Context, to *Store) error {
	for _, name := range wire.Streams() {
		from := s.Stream(name)
		state, err := from.State(ctx)
		if err != nil {
			return err
		}
		for after := max(state.FirstSeq, 1) - 1; after < state.LastSeq; {
			window, err := from.Window(ctx, stream.All, after, state.LastSeq)
			if err != nil {
				return err
			} else if len(window) == 0 {
				break
			}
			// One run of consecutive numbers at a time.
			var msgs []*nats.Msg
			for i, msg := range window {
				if name == wire.OutputStream && msg.Sequence != window[0].Sequence+uint64(i) {
					break
				}
				msgs, after = append(msgs, &nats.Msg{Subject: msg.Subject, Data: msg.Data}), msg.Sequence
			}
			if name == wire.OutputStream {
				err = to.Output.Reach(ctx, window[0].Sequence-1)
			}
			if err := errors.Join(err, to.Stream(name).AppendAll(ctx, msgs)); err != nil {
				return err
			}
		}
	}
	return nil
}
