package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// Private is the PRIVATE stream: values that the log must not hold, because the log can never be
// edited. It is never exported, the oldest values go when it is full, and it may be deleted.
type Private struct {
	stream *stream.Stream
	// saved holds the names of recently stored inputs, by digest. Most commands repeat the previous one's inputs, and
	// so need no second fsync.
	saved *expirable.LRU[[sha256.Size]byte, string]
}

// PrivateBytes is the size at which the private store is full.
const PrivateBytes = 1 << 30

// ErrGone reports that a private value is no longer stored.
var ErrGone = errors.New("it is no longer in the private store")

const (
	inputsSubject = "private.inputs."
	configSubject = "private.config."
)

func openPrivate(ctx context.Context, js jetstream.JetStream, replicas int) (*Private, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{
		Name: "PRIVATE", Subjects: []string{"private.>"}, Replicas: replicas, Duplicates: time.Second,
		MaxBytes: PrivateBytes, MaxMsgs: 100_000, MaxMsgsPerSubject: 1,
	})
	return &Private{s, expirable.NewLRU[[sha256.Size]byte, string](256, nil, 10*time.Minute)}, err
}

// SaveInputs stores an execution's inputs, and returns their name. The name is random, since a
// digest in the log would let a short value be guessed.
func (p *Private) SaveInputs(ctx context.Context, inputs wire.Inputs) (string, error) {
	data, err := json.Marshal(inputs)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	if name, ok := p.saved.Get(sum); ok {
		return name, nil
	}
	name := events.NewID()
	if _, err := p.stream.Append(ctx, inputsSubject+name, data); err != nil {
		return "", err
	}
	p.saved.Add(sum, name)
	return name, nil
}

// Inputs returns what SaveInputs stored.
func (p *Private) Inputs(ctx context.Context, name string) (wire.Inputs, error) {
	return load[wire.Inputs](ctx, p, inputsSubject+name)
}

// SaveConfig stores the bytes of a trusted config, to show the next reviewer what has changed.
func (p *Private) SaveConfig(ctx context.Context, digest string, files []wire.ConfigFile) error {
	data, err := json.Marshal(files)
	if err == nil {
		_, err = p.stream.Append(ctx, configSubject+digest, data)
	}
	return err
}

// Config returns what SaveConfig stored.
func (p *Private) Config(ctx context.Context, digest string) ([]wire.ConfigFile, error) {
	return load[[]wire.ConfigFile](ctx, p, configSubject+digest)
}

func load[T any](ctx context.Context, p *Private, subject string) (value T, err error) {
	msg, err := p.stream.Last(ctx, subject)
	if err == nil && msg == nil {
		return value, ErrGone
	} else if err != nil {
		return value, err
	}
	return value, json.Unmarshal(msg.Data, &value)
}
