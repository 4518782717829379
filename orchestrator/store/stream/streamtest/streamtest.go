// Package streamtest gives a test a real JetStream of its own. Only tests import it.
package streamtest

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Start returns a JetStream with no streams, which listens on nothing and ends with the test.
func Start(t testing.TB) jetstream.JetStream {
	t.Helper()
	conn, err := Serve(t)()
	if err != nil {
		t.Fatal(err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// Serve starts such a JetStream, and returns how to connect to it. The connections too end with the test.
func Serve(t testing.TB) (connect func() (*nats.Conn, error)) {
	t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 8 << 20})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	return func() (*nats.Conn, error) {
		conn, err := nats.Connect("", nats.InProcessServer(s))
		if err == nil {
			t.Cleanup(conn.Close)
		}
		return conn, err
	}
}
