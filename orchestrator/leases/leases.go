// Package leases is the orchestrator's side of every exchange with a worker: claims, assignments, output
// and reports, pings, and questions about a project's files.
//
// It does not choose what runs where, which is for package schedule, and it never starts an execution twice.
package leases

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// An Observer is told of output as it is stored. It must be quick.
type Observer interface{ Stored(outputBytes int64) }

// Config describes the service.
type Config struct {
	Core  *core.Core
	Store *store.Store
	// Conn reaches the workers. Shortcuts, if set, reaches the embedded one without NATS.
	Conn      *nats.Conn
	Shortcuts *rpc.Shortcuts
	Build     wire.Build // of this orchestrator, which a worker's must suit
	Clustered bool
	Observer  Observer
}

// A Service is the orchestrator's side of every exchange with a worker.
type Service struct {
	Config
	uses map[use]bool // guarded by the decision lock
}

// New returns a service that carries out the core's decisions from now on.
func New(config Config) *Service {
	svc := &Service{Config: config, uses: map[use]bool{}}
	svc.Core.SetWorkers(svc)
	svc.Core.Read(func(r core.Reader) {
		for _, x := range r.Running() {
			svc.noteUse(x.Started.Instance, x.Requested.Project)
		}
	})
	return svc
}

// Claim renews a worker's lease. A full disk must not end leases, so it needs no room.
func (svc *Service) Claim(_ context.Context, c access.Caller, claim wire.Claim) (lease wire.Lease, err error) {
	if !events.ValidID(claim.Instance) { // It becomes part of a subject.
		return lease, wire.Errorf(wire.InvalidRequest, "a worker's instance must be a ULID")
	}
	claim.Projects = c.Projects
	if !c.Local() {
		claim.Worker = c.Actor + "@" + display.Clip(claim.Worker, 64) // The record names the token, whatever the worker calls itself.
	}
	if err := wire.CheckWorker(c.Principal, claim.Worker, claim.Build, svc.Build); err != nil {
		return lease, err
	}
	lease, err = svc.Core.Claim(wire.Instance(c.Principal, claim.Instance), claim)
	lease.Protocol = wire.Protocol
	return lease, err
}

// Finish records a worker's report of how an execution ended.
func (svc *Service) Finish(ctx context.Context, c access.Caller, report wire.Report) (wire.None, error) {
	if _, err := events.Encode(&report.Finished); err != nil {
		return wire.None{}, wire.Errorf(wire.LimitExceeded, "the report is too large: %v", err)
	}
	details, err := svc.setAside(ctx, report.ID, &report.Finished)
	if err != nil {
		return wire.None{}, err
	}
	unstage := svc.Store.Texts.Stage(details)
	defer unstage()
	return wire.None{}, svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		return s.Finish(now, wire.Instance(c.Principal, report.Instance), report.ID, &report.Finished)
	})
}

// Reap ends the leases and the approvals whose time has passed.
func (svc *Service) Reap(context.Context) error {
	return svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		s.Tick(now)
		s.Lapse(now)
		s.Expire(now)
		return nil
	})
}

func (svc *Service) worker(instance string) rpc.Peer {
	return rpc.Peer{Conn: svc.Conn, Prefix: wire.WorkerPrefix(instance), Shortcuts: svc.Shortcuts}
}

// Assign hands a started execution to its worker. If the message is lost, the worker's next claim
// shows that, and it is sent again. The caller holds the decision lock.
func (svc *Service) Assign(x events.Execution, kept *wire.Inputs) {
	svc.noteUse(x.Started.Instance, x.Requested.Project)
	send := func(inputs wire.Inputs) {
		assignment := wire.Assignment{ID: x.ID, Requested: x.Requested, Sandbox: x.Started.Sandbox, Inputs: inputs}
		core.LogFailure("assigning an execution", rpc.Send(svc.worker(x.Started.Instance), wire.OpAssign, assignment))
	}
	if kept != nil {
		send(*kept)
		return
	}
	panics.Go("assigning an execution", func() {
		inputs, whyNot, err := svc.storedInputs(context.Background(), x)
		if whyNot == "" && err == nil {
			send(inputs)
		} else if whyNot != "" {
			end := &events.Finished{Status: events.Errored, Reason: whyNot}
			err = svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return s.Finish(now, x.Started.Instance, x.ID, end) })
		}
		core.LogFailure("reading an execution's inputs", err)
	})
}

// Halt tells a worker to stop an execution. If the message is lost, the answer to its next claim says the same.
func (svc *Service) Halt(x events.Execution) {
	core.LogFailure("halting an execution", rpc.Send(svc.worker(x.Started.Instance), wire.OpHalt, wire.Lease{Halt: []string{x.ID}}))
}

// A use is a worker's principal and a project that it has been given something to do in.
type use struct{ principal, project string }

// WorksOn reports whether a principal's workers have been given something to do in a project during this term.
func (svc *Service) WorksOn(principal, project string) (works bool) {
	svc.Core.Read(func(core.Reader) { works = svc.uses[use{principal, project}] })
	return works
}

// noteUse notes that a worker is given something to do in a project. The caller holds the decision lock.
func (svc *Service) noteUse(instance, project string) {
	principal, _, _ := strings.Cut(instance, ".")
	svc.uses[use{principal, project}] = true
}
