// Package broker runs the embedded NATS server, and decides who may say what on it.
// Outside a cluster it listens on no port: connections are handed to it. It must not know what
// the messages mean, and lets only the orchestrator reach JetStream.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
)

// There are two accounts, with nothing shared between them. Permissions ignore reply subjects, so
// in one account a worker could have the server store a message in the log for it.
const (
	storeAccount = "STORE" // JetStream; the orchestrator alone
	apiAccount   = "API"   // commands and work; everyone
)

// Config describes a broker.
type Config struct {
	StoreDir string
	// Authenticate returns the principal that a token stands for.
	Authenticate func(token string) (principal string, ok bool)
	Cluster      *Cluster // nil for a single server
	// Unsynced acknowledges before the fsync. It is for filling a store that nobody uses yet.
	Unsynced bool
}

// A Broker is a running NATS server.
type Broker struct {
	server    *server.Server
	auth      *authenticator
	jetStream server.JetStreamConfig // to start it again with
	run       atomic.Pointer[run]
}

// Start starts the server and opens its store. The caller must hold the data directory's lock:
// JetStream takes none, and two servers on one store both win every claim.
func Start(config Config) (*Broker, error) {
	auth := newAuthenticator(config.Authenticate)
	opts := &server.Options{
		ServerName: "runclerk", DontListen: true, NoSigs: true, DisableJetStreamBanner: true,
		JetStream: true, StoreDir: config.StoreDir, SyncAlways: !config.Unsynced,
		// This is also how soon the last of a deleted snapshot leaves the disk. The default is two minutes.
		SyncInterval: 10 * time.Second,
		// runclerk watches the disk itself. The default is a share of what was free at the start.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 20,
		MaxPayload: wire.MaxMessageBytes + 4<<10, MaxPending: 8 * wire.MaxMessageBytes,
		// Be patient with a suspended or very busy client. Leases detect dead ones.
		AuthTimeout: 30, WriteDeadline: time.Minute, MaxPingsOut: 5,
		CustomClientAuthentication: auth,
	}
	// Only a config string can give an account JetStream from the start, as a cluster needs.
	err := opts.ProcessConfigString(fmt.Sprintf("accounts { %s { jetstream: enabled }, %s {}, SYS {} }, system_account: SYS", storeAccount, apiAccount))
	if err == nil && config.Cluster != nil {
		err = config.Cluster.apply(opts)
	}
	var s *server.Server
	if err == nil {
		s, err = server.NewServer(opts)
	}
	if err == nil {
		auth.api, err = s.LookupAccount(apiAccount)
	}
	if err == nil {
		auth.store, err = s.LookupAccount(storeAccount)
	}
	if err != nil {
		return nil, fmt.Errorf("configuring NATS: %w", err)
	}
	b := &Broker{server: s, auth: auth, jetStream: server.JetStreamConfig{
		StoreDir: opts.StoreDir, SyncInterval: opts.SyncInterval, SyncAlways: opts.SyncAlways, Strict: true, CompressOK: true,
		MaxMemory: opts.JetStreamMaxMemory, MaxStore: opts.JetStreamMaxStore,
	}}
	b.run.Store(newRun())
	log := &logger{writeFailed: b.Fail}
	s.SetLoggerV2(log, false, false, false)
	s.Start() // Start blocks until the server is ready, which is sooner than polling.
	for config.Cluster != nil && log.err() == nil && !s.ReadyForConnections(50*time.Millisecond) {
		slog.Debug("waiting for the routes' port") // That alone is opened in the background.
	}
	if err := log.err(); err != nil {
		b.Close()
		return nil, fmt.Errorf("starting NATS on %s: %w", config.StoreDir, err)
	}
	return b, nil
}

// Healthy returns an error if this node's own JetStream has failed.
func (b *Broker) Healthy(context.Context) error {
	if err := cmp.Or(context.Cause(b.Working()), b.checkStreams()); err != nil {
		return wire.Errorf(wire.StoreDamaged, "%v", err)
	}
	return nil
}

// Close stops the server and closes its store.
func (b *Broker) Close() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// ConnectStore returns a connection that can use JetStream.
func (b *Broker) ConnectStore() (*nats.Conn, error) {
	return b.connect(nats.Token(b.auth.storeToken))
}

// ConnectAPI returns a connection that can hear and answer every principal.
func (b *Broker) ConnectAPI() (*nats.Conn, error) { return b.Connect(wire.Node, b.auth.apiToken) }

// Connect returns a connection with a principal's own rights.
func (b *Broker) Connect(principal, token string) (*nats.Conn, error) {
	return b.connect(nats.Token(token), nats.CustomInboxPrefix(wire.Inbox(principal)))
}

func (b *Broker) connect(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append(options, nats.InProcessServer(b.server), nats.NoReconnect(), nats.Timeout(time.Minute),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS connection", "error", err) }))...)
}

// descriptorPause is how soon a connection is accepted again after the descriptors have run out.
const descriptorPause = 50 * time.Millisecond

// Serve hands each of a listener's connections to the server, until ctx ends.
func (b *Broker) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go b.Bridge(conn)
		case errors.Is(err, net.ErrClosed):
			return nil
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(descriptorPause) // The caller waits, and running tasks go on.
		default:
			return fmt.Errorf("accepting a connection: %w", err)
		}
	}
}

// Bridge carries one connection to the server, until either end closes it.
func (b *Broker) Bridge(conn net.Conn) {
	defer conn.Close()
	inner, err := b.server.InProcessConn()
	if err != nil {
		return // It is shutting down.
	}
	go func() {
		_, _ = io.Copy(inner, conn) // However a connection ends, its client asks again.
		inner.Close()
	}()
	_, _ = io.Copy(conn, inner)
	inner.Close()
}
