package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// In a cluster, any replica may answer a direct read. A message that it returns is right, since a stream only grows,
// but the replica may lag, be damaged or be gone. So we believe "not found" only from the stream's leader.

const (
	// replicaTimeout is how long a replica gets before the leader is asked instead.
	replicaTimeout = time.Second
	// electionPatience outlasts an election, and retryInterval is short beside one.
	electionPatience = 6 * time.Second
	retryInterval    = 50 * time.Millisecond
)

// ErrNoLeader marks the failures of a replicated stream. They say nothing of what it holds, and
// asking again later may well succeed.
var ErrNoLeader = errors.New("the cluster is electing a leader, or has lost its quorum")

func (s *Stream) explain(err error) error {
	if err == nil || !s.replicated || errors.Is(err, ErrNoLeader) {
		return err
	}
	return fmt.Errorf("%w (%w)", ErrNoLeader, err)
}

// withRetries makes a request. In a cluster it repeats a failed one for as long as an election may take.
func (s *Stream) withRetries(ctx context.Context, request func(context.Context) error) error {
	for began := time.Now(); ; time.Sleep(retryInterval) {
		attempt, cancel := context.WithTimeout(ctx, s.js.Options().DefaultTimeout)
		err := request(attempt)
		cancel()
		if err == nil || !s.replicated || ctx.Err() != nil || time.Since(began) > electionPatience {
			return s.explain(err)
		}
	}
}

func (s *Stream) replicaContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.replicated {
		return context.WithTimeout(ctx, replicaTimeout)
	}
	return context.WithTimeout(ctx, s.js.Options().DefaultTimeout)
}

// Sources returns the ways to read a range, the fastest first. A reader that misses a message tries the next.
func (s *Stream) Sources() []*Stream {
	if !s.replicated {
		return []*Stream{s}
	}
	leader := *s
	leader.leaderOnly = true
	return []*Stream{s, &leader}
}

// withoutHoles truncates a replica's answer at the first skipped message, if the range is known to have no gaps.
func (s *Stream) withoutHoles(window []Message, subject string, after uint64) []Message {
	config := s.CachedInfo().Config
	if !s.replicated || !config.DenyDelete || subject != All && subject != config.Subjects[0] {
		return window
	}
	for i, msg := range window {
		if msg.Sequence != after+1+uint64(i) {
			return window[:i]
		}
	}
	return window
}

type leaderGet struct {
	Seq     uint64 `json:"seq,omitempty"`
	NextFor string `json:"next_by_subj,omitempty"`
	LastFor string `json:"last_by_subj,omitempty"`
}

// fromLeader returns a message, or nil if there is none.
func (s *Stream) fromLeader(ctx context.Context, ask leaderGet) (msg Message, err error) {
	err = s.withRetries(ctx, func(ctx context.Context) (err error) {
		msg, err = s.askLeader(ctx, ask)
		return err
	})
	return msg, err
}

func (s *Stream) askLeader(ctx context.Context, ask leaderGet) (Message, error) {
	body, _ := json.Marshal(ask) // Numbers and strings always encode.
	reply, err := s.js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+s.name, body)
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}
	if err == nil {
		err = json.Unmarshal(reply.Data, &answer)
	}
	switch m := answer.Message; {
	case err != nil:
	case answer.Error == nil:
		return &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: m.Seq, Data: m.Data, Time: m.Time}, nil
	case answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, nil
	default:
		err = answer.Error
	}
	return nil, fmt.Errorf("reading stream %s: %w", s.name, err)
}

// Next returns the first message on subject at or past seq, or nil if there is none.
func (s *Stream) Next(ctx context.Context, subject string, seq uint64) (Message, error) {
	direct, cancel := s.replicaContext(ctx)
	defer cancel()
	msg, err := s.GetMsg(direct, seq, jetstream.WithGetMsgSubject(subject))
	if s.replicated && (err != nil || msg.Sequence != seq) {
		return s.fromLeader(ctx, leaderGet{Seq: seq, NextFor: subject})
	} else if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// Last returns the last message on subject, or nil if there is none.
func (s *Stream) Last(ctx context.Context, subject string) (Message, error) {
	return s.fromLeader(ctx, leaderGet{LastFor: subject})
}

// Subjects returns how many messages each subject that matches has.
func (s *Stream) Subjects(ctx context.Context, filter string) (map[string]uint64, error) {
	state, err := s.State(ctx, jetstream.WithSubjectFilter(filter))
	return state.Subjects, err
}
