package broker

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

func TestARestartedJetStreamTakesEachRequestOnce(t *testing.T) {
	b, err := Start(Config{StoreDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	conn, err := b.ConnectStore()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	listeners := func() int { return b.server.SystemAccount().Interest(server.JSApiStreams) }
	atFirst := listeners()
	for range 2 {
		_, before := conn.Request(server.JSApiStreams, nil, time.Minute)
		restart := b.Restart()
		_, after := conn.Request(server.JSApiStreams, nil, time.Minute)
		if err := errors.Join(before, restart, after); err != nil {
			t.Fatal(err)
		}
		if now := listeners(); now != atFirst {
			t.Fatalf("%d subscriptions take a request, and %d did at first", now, atFirst)
		}
	}
}
