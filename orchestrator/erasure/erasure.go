// Package erasure removes, when a person asks, all that is stored of an execution beside the log.
//
// It removes nothing before the log says so, and never an event. Each step can be repeated, so
// whatever a crash or a missing node has left undone is finished later.
package erasure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Queries finds the executions that a caller may see.
type Queries interface {
	Look(context.Context, access.Caller, wire.Look) (wire.View, error)
	Find(ctx context.Context, c access.Caller, ref string) (core.Progress, error)
}

// Snapshots deletes stored files.
type Snapshots interface {
	Erase(ctx context.Context, project string, snapshots []string) error
}

// Workers delete what they keep of an execution's files.
type Workers interface {
	DropCheckouts(context.Context, events.Execution) error
}

// Disks are all those that hold a copy of the store.
type Disks interface {
	Clear(context.Context, store.Clearing) error
}

// Config describes the service.
type Config struct {
	Core      *core.Core
	Store     *store.Store
	Queries   Queries
	Snapshots Snapshots
	Workers   Workers
	Disks     Disks
}

// A Service erases executions.
type Service struct {
	Config
	recording sync.Mutex // so that nothing is recorded as erased twice

	finishing sync.Mutex
	finished  int // how many of the log's erasures are known to be off every disk
}

// New returns a service for a store.
func New(config Config) *Service { return &Service{Config: config} }

// Plan says what [Service.Erase] would remove.
func (svc *Service) Plan(ctx context.Context, c access.Caller, look wire.Look) (plan wire.ErasePlan, err error) {
	x, err := svc.Queries.Find(ctx, c, look.ID)
	if err != nil {
		return plan, err
	}
	if !x.Status.Final() {
		return plan, wire.Errorf(wire.Conflict, "%s is %s, and only a finished execution can be erased: wait for it, or run `runclerk cancel %[1]s`", x.ID, x.Status)
	}
	plan.View, err = svc.Queries.Look(ctx, c, wire.Look{ID: x.ID})
	if err != nil || plan.View.Kept.Erased != nil {
		return plan, err
	}
	plan.Removes = events.Erased{Project: x.Requested.Project, Changes: storedChanges(x.Execution)}
	for _, ref := range x.Texts() {
		plan.Removes.Texts = append(plan.Removes.Texts, ref.Seq)
	}
	if x.Started != nil {
		plan.Removes.Output = &events.ErasedOutput{Lane: x.Extent.Lane, After: x.Extent.After, Last: x.Extent.Last}
	}
	return plan, svc.planInputs(ctx, x.Execution, &plan)
}

// storedChanges returns the snapshots that hold what an execution changed. Whatever else comes to store
// its changes belongs here.
func storedChanges(x events.Execution) []string {
	return slices.DeleteFunc([]string{x.Finished.Result, x.Finished.Modes}, func(snapshot string) bool {
		return snapshot == "" || snapshot == x.Requested.Snapshot
	})
}

// planInputs adds an execution's private inputs to a plan, if they hold any value that the caller gave it.
// Executions with the same inputs share one record, so those that have yet to start stand in the way.
func (svc *Service) planInputs(ctx context.Context, x events.Execution, plan *wire.ErasePlan) error {
	inputs, err := svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
	if err != nil && !errors.Is(err, store.ErrGone) {
		return err
	}
	if len(inputs.Content)+len(inputs.Passed) == 0 {
		return nil
	}
	var waiting []events.Execution
	svc.Core.Read(func(r core.Reader) { waiting = r.Unstarted() })
	for _, other := range waiting {
		if other.Requested.Inputs == x.Requested.Inputs {
			return wire.Errorf(wire.Conflict, "%s has yet to start, and needs the same private inputs as %s: wait for it, or run `runclerk cancel %[1]s`", other.ID, x.ID)
		}
	}
	plan.Removes.Inputs, plan.Variables = x.Requested.Inputs, slices.Sorted(maps.Keys(inputs.Passed))
	return nil
}

// Erase records an erasure, unless the log has one, and then finishes it.
func (svc *Service) Erase(ctx context.Context, c access.Caller, look wire.Look) (done wire.EraseDone, err error) {
	if err := svc.record(ctx, c, look); err != nil {
		return done, err
	}
	if err := svc.Finish(ctx); err != nil {
		done.Unfinished = err.Error()
	}
	return done, ctx.Err()
}

func (svc *Service) record(ctx context.Context, c access.Caller, look wire.Look) error {
	svc.recording.Lock()
	defer svc.recording.Unlock()
	plan, err := svc.Plan(ctx, c, look)
	if err != nil || plan.View.Kept.Erased != nil {
		return err
	}
	return svc.Core.Record(store.Command, c.Actor, plan.View.Execution.ID, &plan.Removes)
}

// Finish removes whatever the log says is erased and may still be on a disk.
func (svc *Service) Finish(ctx context.Context) error {
	svc.finishing.Lock()
	defer svc.finishing.Unlock()
	erasures := svc.Store.Absences.Erasures()
	if len(erasures) == svc.finished {
		return nil
	}
	// Rewriting a file takes room, and a failed write would stop the store.
	if err := svc.Store.Room(store.Command); err != nil {
		return err
	}
	// A node is cleared only after the deletes, so those that this one has cleared need none.
	for _, erasure := range svc.Store.Config().Uncleared(erasures) {
		if err := svc.delete(ctx, erasure); err != nil {
			return err
		}
	}
	clearing, err := svc.Store.Clearing(ctx, erasures)
	if err == nil {
		err = svc.Disks.Clear(ctx, clearing)
	}
	if err == nil {
		svc.finished = len(erasures)
	}
	return err
}

func (svc *Service) delete(ctx context.Context, erasure store.Erasure) error {
	if erasure.Inputs != "" {
		if err := svc.Store.Private.DeleteInputs(ctx, erasure.Inputs); err != nil {
			return err
		}
	}
	if err := svc.Store.Texts.Delete(ctx, erasure.ID, erasure.Texts); err != nil {
		return err
	}
	if err := svc.Snapshots.Erase(ctx, erasure.Project, erasure.Changes); err != nil {
		return err
	}
	x, err := svc.Store.History.Get(ctx, erasure.ID)
	if err != nil {
		return err
	}
	return svc.Workers.DropCheckouts(ctx, x)
}
