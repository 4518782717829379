package store

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A slowDisk answers each write after a delay.
type slowDisk struct {
	jetstream.JetStream
	delay time.Duration
}

func (slowDisk) Options() jetstream.JetStreamOptions {
	return jetstream.JetStreamOptions{DefaultTimeout: storeTimeout}
}

func (d slowDisk) PublishMsg(context.Context, *nats.Msg, ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	time.Sleep(d.delay)
	return new(jetstream.PubAck), nil
}

func TestAWriteThatHangsIsAProblemUntilItLands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Store{working: t.Context(), config: Config{Replicas: 1}}
		go watchedJetStream{slowDisk{delay: 10 * time.Second}, s}.PublishMsg(t.Context(), nil) //nolint:errcheck // It succeeds.
		for _, want := range []bool{false, true, true, true, false} {
			time.Sleep(2200 * time.Millisecond)
			if err := s.stall(); (err != nil) != want {
				t.Errorf("at %v: %v", time.Now(), err)
			}
		}
	})
}
