// Package stream reads and appends the messages of one JetStream stream by sequence number.
// It uses no consumers, so a reader leaves nothing behind, and it knows nothing of what it stores.
package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Stream is an append-only file stream.
type Stream struct {
	jetstream.Stream
	js   jetstream.JetStream
	name string
}

// A Message is one stored message.
type Message = *jetstream.RawStreamMsg

// Open returns the stream that config names, and creates it if it does not exist.
func Open(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (*Stream, error) {
	config.Storage, config.AllowDirect = jetstream.FileStorage, true
	s, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", config.Name, err)
	}
	return &Stream{s, js, config.Name}, nil
}

// State asks the stream's leader how it stands.
func (s *Stream) State(ctx context.Context) (jetstream.StreamState, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("reading the state of stream %s: %w", s.name, err)
	}
	return info.State, nil
}

// Append stores a message, and returns its sequence number once it is on disk.
func (s *Stream) Append(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: data}, opts...)
	if err != nil {
		return 0, fmt.Errorf("appending to stream %s: %w", s.name, err)
	}
	return ack.Sequence, nil
}

// AppendAll stores messages in order, without waiting for each. Nobody else may be appending.
func (s *Stream) AppendAll(ctx context.Context, msgs []*nats.Msg) error {
	futures := make([]jetstream.PubAckFuture, len(msgs))
	for i, msg := range msgs {
		var err error
		if futures[i], err = s.js.PublishMsgAsync(msg); err != nil {
			return fmt.Errorf("appending to stream %s: %w", s.name, err)
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return fmt.Errorf("appending to stream %s: %w", s.name, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
