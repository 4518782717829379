package orchestrator

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// A session's id becomes part of a subject.
var sessionID = regexp.MustCompile(`^[0-9A-Z]{26}$`)

// claim renews a worker's lease. A full disk must not end leases, so it needs no room.
func (o *Orchestrator) claim(_ context.Context, c caller, claim wire.Claim) (lease wire.Lease, err error) {
	if !sessionID.MatchString(claim.Session) {
		return lease, wire.Errorf(wire.InvalidRequest, "a worker's session must be a ULID")
	}
	claim.Projects = c.projects
	if !c.local() {
		claim.Worker = c.actor + "@" + display.Clip(claim.Worker, 64) // The record names the token, whatever the worker calls itself.
	}
	if err := wire.CheckWorker(c.principal, claim.Worker, claim.Build, o.Hello.Build); err != nil {
		return lease, err
	}
	commit, _ := o.propose(o.Store.Room(store.Command) == nil, func(s *schedule.State, now time.Time) error {
		session := wire.Session(c.principal, claim.Session)
		for _, d := range claim.Denials {
			if l := o.live[d.ID]; l != nil && l.Status == events.Running && l.Started.Session == session {
				l.denials = d.Denials
			}
		}
		var missing []string
		lease, missing = s.Claim(now, session, claim)
		for _, id := range missing {
			if l := o.live[id]; l.Status == events.Running {
				o.assign(l)
			}
		}
		return nil
	})
	if commit != nil {
		err = commit.Wait()
	}
	lease.Protocol = wire.Protocol
	return lease, err
}

func (o *Orchestrator) finish(_ context.Context, c caller, report wire.Report) (wire.None, error) {
	if _, err := events.Encode(&report.Finished); err != nil {
		return wire.None{}, wire.Errorf(wire.LimitExceeded, "the report is too large: %v", err)
	}
	return wire.None{}, o.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		return s.Finish(now, wire.Session(c.principal, report.Session), report.ID, &report.Finished)
	})
}

// need starts an install for a remote execution. Which worker would lack which tool is not known
// when that is admitted.
func (o *Orchestrator) need(ctx context.Context, c caller, need wire.Need) (none wire.None, err error) {
	session := wire.Session(c.principal, need.Session)
	x, err := o.await(ctx, need.For, 0, nil)
	if err != nil || x.Status != events.Running || x.Started.Session != session || !sessionID.MatchString(need.ID) {
		return none, cmp.Or(err, error(wire.Errorf(wire.Conflict, "execution %.26q is not running on this worker", need.For)))
	}
	_, err = o.once("id "+need.ID, func() (string, error) {
		if known, err := o.Store.History.Get(ctx, need.ID); err != nil || known.Status != "" {
			return "", err
		}
		inputs, err := o.Store.Private.Inputs(ctx, x.Requested.Inputs)
		if err != nil {
			return "", err
		}
		v, err := o.open(ctx, caller{actor: x.Actor}, inputs.Source, false)
		if err != nil {
			return "", err
		}
		install := missingStep(v, need.Tool)
		if install.For = x.ID; install.terms.Approval != "" || v.trust == 0 {
			return "", wire.Errorf(wire.Untrusted, "installing %.100s needs a person: run `runclerk install %[1]s`", need.Tool)
		}
		install.terms.Grants.Env = nil // The caller is not here to be asked for them.
		if _, err := o.complete(ctx, v, command{Submission: wire.Submission{Client: x.Requested.Client}}, install); err != nil {
			return "", err
		}
		return "", o.decide(store.Command, func(s *schedule.State, now time.Time) error {
			return s.StartInstall(now, session, need.ID, install.Requested, o.Store.Output.Last())
		})
	})
	return none, err
}

// output stores the next frame of a running execution. A frame sent twice is stored once.
func (o *Orchestrator) output(ctx context.Context, c caller, data wire.Bytes) (none wire.None, err error) {
	f, err := frame.Parse(data)
	if err != nil {
		return none, wire.Errorf(wire.InvalidRequest, "%v", err)
	}
	o.mu.Lock()
	l := o.live[f.ID()]
	owned := l != nil && l.runsOn(c) && !l.sealed
	var extent output.Extent
	if owned {
		extent = l.extent
	}
	o.mu.Unlock()
	switch {
	case !owned:
		return none, wire.Errorf(wire.Conflict, "execution %.26q is not running on this worker", f.ID())
	case f.End() == extent.Size:
		return none, nil
	case f.Start() != extent.Size:
		return none, wire.Errorf(wire.Conflict, "the frame does not continue the output of %s", f.ID())
	}
	if err := o.Store.Room(store.Output); err != nil {
		return none, err
	}
	seq, err := o.Store.Output.Append(ctx, extent.Lane, f)
	if err != nil && (o.Clustered || !wire.Is(err, wire.StoreFull)) {
		return none, wire.Errorf(wire.Unavailable, "%v", err)
	} else if err != nil {
		return none, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !l.sealed && l.extent.Size == f.Start() {
		end := f.End()
		o.Observer.Stored(end[frame.Stdout] + end[frame.Stderr] - extent.Size[frame.Stdout] - extent.Size[frame.Stderr])
		l.extent.Last, l.extent.Size = seq, end
		l.signal()
	}
	return none, nil
}

// reap ends the leases and the approvals whose time has passed.
func (o *Orchestrator) reap(context.Context) error {
	return o.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		s.Tick(now)
		s.Lapse(now)
		s.Expire(now)
		return nil
	})
}
