package broker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/nats-io/nats-server/v2/server"
)

// After one failed write JetStream answers no further write to that stream, or turns itself off,
// until it is started again. So the broker notes the failure, and can restart JetStream alone:
// connections stay open, and running tasks keep their leases.

// A run is the time from one start of JetStream until a write fails.
type run struct {
	working context.Context
	fail    context.CancelCauseFunc
}

func newRun() *run {
	working, fail := context.WithCancelCause(context.Background())
	return &run{working, fail}
}

// Working returns a context that ends, with the cause, once a write has failed. After
// [Broker.Restart] it returns a new one.
func (b *Broker) Working() context.Context { return b.run.Load().working }

// Fail takes note of a failed write.
func (b *Broker) Fail(cause error) { b.run.Load().fail(cause) }

// settleTime lets a shutdown that JetStream began by itself finish. Nothing signals its end.
const settleTime = 100 * time.Millisecond

// Restart closes JetStream's files and opens them again.
func (b *Broker) Restart() error {
	if err := b.server.ShutdownJetStream(); err != nil {
		return err
	}
	for stopped := false; !stopped; time.Sleep(settleTime) {
		stopped = b.server.JetStreamConfig() == nil
	}
	if err := b.unsubscribeAPI(); err != nil {
		return err
	}
	b.run.Store(newRun())
	config := b.jetStream // NATS changes what it is given.
	if err := b.server.EnableJetStream(&config); err != nil {
		b.Fail(fmt.Errorf("starting JetStream again: %w", err))
	} else if err := b.checkStreams(); err != nil {
		b.Fail(err)
	}
	return context.Cause(b.Working())
}

//go:linkname unsubscribe github.com/nats-io/nats-server/v2/server.(*client).processUnsub
func unsubscribe(client unsafe.Pointer, id []byte) error

// unsubscribeAPI ends the subscription through which a stopped JetStream took requests. NATS leaves it,
// so every request would be carried out once more for each restart, and would race with the start,
// which replaces the queues of requests. The way to the subscription's client is not exported.
func (b *Broker) unsubscribeAPI() error {
	all, err := b.server.Subsz(&server.SubszOptions{Subscriptions: true, Account: b.server.SystemAccount().Name, Test: server.JSApiAccountInfo})
	if err != nil {
		return err
	}
	client := reflect.ValueOf(b.server).Elem().FieldByName("sys").Elem().FieldByName("client").UnsafePointer()
	for _, sub := range all.Subs {
		if sub.Subject == server.JSApiPrefix+".>" {
			err = errors.Join(err, unsubscribe(client, []byte(sub.Sid)))
		}
	}
	// A request that was being delivered is queued by now. Reading the queues takes their locks,
	// which orders that before their replacement.
	time.Sleep(settleTime)
	b.server.Ipqueuesz(&server.IpqueueszOptions{})
	return err
}

// checkStreams fails if a single server has a stream that is not open, or that takes no writes.
func (b *Broker) checkStreams() error {
	if health := b.server.Healthz(&server.HealthzOptions{JSEnabledOnly: b.server.JetStreamIsClustered()}); health.Error != "" {
		return errors.New(health.Error)
	}
	return nil
}
