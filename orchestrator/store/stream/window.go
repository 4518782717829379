package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// One request for a range brings at most this much.
const (
	windowMessages = 2000
	windowBytes    = 1 << 20
)

// All is the subject that matches every message.
const All = ">"

// Range yields the messages on subject past after, up to last.
func (s *Stream) Range(ctx context.Context, subject string, after, last uint64) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for after < last {
			window, err := s.Window(ctx, subject, after, last)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(window) == 0 {
				return
			}
			for _, msg := range window {
				after = msg.Sequence
				if !yield(msg, nil) {
					return
				}
			}
		}
	}
}

// Window returns the first messages of a range, or none if it has none. It collects JetStream's
// whole reply before anyone looks at it, so that a slow reader times nothing out.
func (s *Stream) Window(ctx context.Context, subject string, after, last uint64) ([]Message, error) {
	for after < last {
		var window []Message
		var err error
		if !s.leaderOnly {
			window, err = s.window(ctx, subject, after, last)
			window = s.withoutHoles(window, subject, after)
		}
		if len(window) == 0 && s.replicated {
			var msg Message
			msg, err = s.fromLeader(ctx, leaderGet{Seq: after + 1, NextFor: subject})
			if msg != nil && msg.Sequence <= last {
				window = []Message{msg}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("reading stream %s past message %d: %w", s.name, after, err)
		}
		if len(window) > 0 || subject != All {
			return window, nil
		}
		// JetStream reports a damaged message as the end of the stream, so step over it.
		state, err := s.State(ctx)
		if err != nil {
			return nil, err
		}
		after, last = max(after+2, state.FirstSeq)-1, min(last, state.LastSeq)
	}
	return nil, nil
}

// window reads a range without message headers where it can, since they cost more than a small message does. They add
// nothing if the stream has one subject and the range has no gap.
func (s *Stream) window(ctx context.Context, subject string, after, last uint64) (window []Message, err error) {
	ask := request{Seq: after + 1, Subject: subject, Batch: min(last-after, windowMessages), MaxBytes: windowBytes}
	if only := s.CachedInfo().Config.Subjects[0]; !strings.ContainsAny(only, "*>") {
		ask.NoHeaders = true
		replies, end, err := s.get(ctx, ask)
		if err != nil || len(replies) == 0 {
			return nil, err
		}
		if end == after+uint64(len(replies)) {
			for i, reply := range replies {
				window = append(window, &jetstream.RawStreamMsg{Subject: only, Sequence: ask.Seq + uint64(i), Data: reply.Data})
			}
			return window, nil
		}
		ask.NoHeaders = false
	}
	replies, _, err := s.get(ctx, ask)
	for _, reply := range replies {
		seq, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil || seq > last {
			return window, err
		}
		stored, _ := time.Parse(time.RFC3339Nano, reply.Header.Get(jetstream.TimeStampHeaer)) // Only the age of a pack needs it.
		window = append(window, &jetstream.RawStreamMsg{Subject: reply.Header.Get(jetstream.SubjectHeader), Sequence: seq, Data: reply.Data, Time: stored})
	}
	return window, err
}

// A request is JetStream's batched direct get.
type request struct {
	Seq       uint64 `json:"seq"`
	Subject   string `json:"next_by_subj"`
	Batch     uint64 `json:"batch"`
	MaxBytes  int    `json:"max_bytes"`
	NoHeaders bool   `json:"no_hdr,omitempty"`
}

// get returns the messages that answer a request, and the sequence number of the last.
func (s *Stream) get(ctx context.Context, ask request) (msgs []*nats.Msg, end uint64, err error) {
	ctx, cancel := s.replicaContext(ctx)
	defer cancel()
	conn, replies := s.js.Conn(), make(chan *nats.Msg, ask.Batch+1)
	sub, err := conn.ChanSubscribe(conn.NewInbox(), replies)
	if err != nil {
		return nil, 0, err
	}
	defer sub.Unsubscribe()      //nolint:errcheck // It fails only if the connection is closed already.
	body, _ := json.Marshal(ask) // Numbers and strings always encode.
	if err := conn.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+s.name, sub.Subject, body); err != nil {
		return nil, 0, err
	}
	for {
		select {
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case reply := <-replies:
			switch status := reply.Header.Get("Status"); status {
			case "":
				msgs = append(msgs, reply)
			case "204": // the end of the batch
				end, err = strconv.ParseUint(reply.Header.Get(jetstream.LastSequenceHeader), 10, 64)
				return msgs, end, err
			case "404":
				return nil, 0, nil
			default:
				return nil, 0, fmt.Errorf("JetStream answered %s", cmp.Or(reply.Header.Get("Description"), status))
			}
		}
	}
}
