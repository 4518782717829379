// Package coretest gives a test a real core over a real store, so that one part of the orchestrator
// can be tried without the others. Only tests import it.
package coretest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Project is the project that [Rig.Request] asks in.
const Project = "shop"

// A Rig is a running core over a store of its own.
type Rig struct {
	Core  *core.Core
	Store *store.Store
	// Trusts is the trust that the core goes by.
	Trusts *projects.Trusts
	// Conn is a connection to the store's broker, for a test that plays a worker or a client.
	Conn *nats.Conn

	t      testing.TB
	config store.Config
	stop   func()
}

// Start returns a rig with an empty log, which ends with the test. Its core tells no worker of
// anything, unless the test calls [core.Core.SetWorkers].
func Start(t testing.TB) *Rig {
	t.Helper()
	r := &Rig{t: t, config: store.Config{Dir: datadir.Dir(t.TempDir()), Connect: streamtest.Serve(t), Replicas: 1, Progress: func(uint64, uint64) {}}}
	conn, err := r.config.Connect()
	r.Must(err)
	r.Conn = conn
	r.begin()
	return r
}

// Restart ends the term, and begins another from what the log holds.
func (r *Rig) Restart() {
	r.t.Helper()
	r.stop()
	r.begin()
}

func (r *Rig) begin() {
	r.t.Helper()
	opened, err := store.Open(r.t.Context(), r.config)
	r.Must(err)
	r.Store = opened
	r.Core, err = core.New(r.t.Context(), core.Config{Store: opened, Observer: Ignore{}, MaxWaiting: schedule.MaxWaiting})
	r.Must(err)
	r.Core.SetWorkers(Ignore{})
	r.Trusts = projects.NewTrusts(r.Core)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func(c *core.Core) { ended <- c.Run(ctx) }(r.Core)
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.Must(errors.Join(<-ended, opened.Close()))
	})
	r.t.Cleanup(r.stop)
}

// Must ends the test if there is an error.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// WantCode fails the test unless an error has a code.
func (r *Rig) WantCode(err error, code wire.Code) {
	r.t.Helper()
	if !wire.Is(err, code) {
		r.t.Errorf("got the error %v, and want one with the code %s", err, code)
	}
}

// Request trusts [Project] and records an execution in it, without asking policy. It returns the id.
func (r *Rig) Request(actor string, req events.Requested) string {
	r.t.Helper()
	id := events.NewID()
	r.Must(r.Core.Record(store.Command, "admin", Project, &events.Trusted{}))
	req.Project, req.TrustSeq = Project, r.Store.History.Position().Seq
	r.Must(r.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		r.Core.KeepInputs(id, &wire.Inputs{})
		return s.Request(now, actor, id, &req, nil)
	}))
	return id
}

// Execution returns an execution as the log has it.
func (r *Rig) Execution(id string) events.Execution {
	r.t.Helper()
	x, err := r.Store.History.Get(r.t.Context(), id)
	r.Must(err)
	return x
}

// Ignore stands in for the observers and the workers that a test has no use for.
type Ignore struct{}

// Changed does nothing.
func (Ignore) Changed(events.Event, events.Execution) {}

// Appended does nothing.
func (Ignore) Appended(time.Duration) {}

// Stored does nothing.
func (Ignore) Stored(int64) {}

// Ping does nothing.
func (Ignore) Ping(string) {}

// Assign does nothing.
func (Ignore) Assign(events.Execution, *wire.Inputs) {}

// Halt does nothing.
func (Ignore) Halt(events.Execution) {}
