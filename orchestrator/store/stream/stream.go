// Package stream reads and appends the messages of one JetStream stream by sequence number.
// It uses no consumers, so a reader leaves nothing behind, and it knows nothing of what it stores.
package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Stream is an append-only file stream.
type Stream struct {
	jetstream.Stream
	js         jetstream.JetStream
	name       string
	replicated bool
	leaderOnly bool // ranges are read from the leader, a message at a time
}

// A Message is one stored message.
type Message = *jetstream.RawStreamMsg

// Open returns the stream that config names, and creates it if it does not exist.
func Open(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (*Stream, error) {
	config.Storage, config.AllowDirect = jetstream.FileStorage, true
	s := &Stream{js: js, name: config.Name, replicated: config.Replicas > 1}
	err := s.withRetries(ctx, func(ctx context.Context) (err error) {
		s.Stream, err = js.Stream(ctx, s.name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			s.Stream, err = js.CreateStream(ctx, config)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", s.name, err)
	}
	return s, nil
}

// ForgetBlocks makes this process's JetStream read from the disk again, except for each stream's newest block.
// JetStream caches the other blocks through weak pointers, which a garbage collection clears.
func ForgetBlocks() { runtime.GC() }

// State asks the stream's leader for its current state.
func (s *Stream) State(ctx context.Context, opts ...jetstream.StreamInfoOpt) (state jetstream.StreamState, err error) {
	err = s.withRetries(ctx, func(ctx context.Context) error {
		info, err := s.Info(ctx, opts...)
		if err != nil {
			return err
		}
		// During an election, and soon after a restart, other replicas answer too.
		if s.replicated && (info.Cluster == nil || info.Cluster.LeaderSince == nil) {
			return errors.New("only a follower answered")
		}
		state = info.State
		return nil
	})
	if err != nil {
		return state, fmt.Errorf("reading the state of stream %s: %w", s.name, err)
	}
	return state, nil
}

// Append stores a message, and returns its sequence number once it is on disk. It tries only once:
// nothing fences this write, so a deposed orchestrator must not keep at it.
func (s *Stream) Append(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	if s.replicated {
		opts = append(opts, jetstream.WithRetryAttempts(0))
	}
	ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: data}, opts...)
	if err != nil {
		return 0, fmt.Errorf("appending to stream %s: %w", s.name, s.explain(err))
	}
	return ack.Sequence, nil
}

// AppendAtLeastOnce stores a message, and repeats that through an election. So it may be stored twice.
func (s *Stream) AppendAtLeastOnce(ctx context.Context, subject string, data []byte) error {
	return s.withRetries(ctx, func(ctx context.Context) error {
		_, err := s.Append(ctx, subject, data)
		return err
	})
}

// ErrOvertaken reports that another writer stored the message that was to be ours.
var ErrOvertaken = errors.New("another writer got there first")

// AppendAfter stores a message only as the successor of the one numbered after. That makes it safe
// to repeat through an election, where an attempt may land without being acknowledged.
func (s *Stream) AppendAfter(ctx context.Context, after uint64, subject string, data []byte) error {
	var stored Message
	err := s.withRetries(ctx, func(ctx context.Context) error {
		_, err := s.Append(ctx, subject, data, jetstream.WithExpectLastSequence(after))
		if _, refused := errors.AsType[*jetstream.APIError](err); refused && s.replicated {
			stored, _ = s.askLeader(ctx, leaderGet{Seq: after + 1})
			if stored != nil { // Otherwise the next attempt asks again.
				return nil
			}
		}
		return err
	})
	if stored != nil && !bytes.Equal(stored.Data, data) {
		return fmt.Errorf("appending to stream %s: %w", s.name, ErrOvertaken)
	}
	return err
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
