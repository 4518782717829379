// Package projects knows how a project's config stands: which tasks it defines, whether a person has
// trusted it, and what they have yet to review.
//
// It reads no file, since workers do, and lets them evaluate only config that is trusted,
// or that can do no more than a trusted shell command. It starts nothing.
package projects

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/spending"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Workers read a project's files and run its runners, which the orchestrator never does.
type Workers interface {
	Inspect(context.Context, wire.Inspect) (wire.Inspection, error)
	AskMise(context.Context, wire.AskMise) (wire.Bytes, error)
	NarrowSessions(context.Context, wire.Source, wire.NarrowSessions) error
}

// Snapshots says which files a caller means, and whose a project's name is.
type Snapshots interface {
	Locate(context.Context, access.Caller, wire.Source) (wire.Source, error)
	CheckName(access.Caller, wire.Source) error
	ClaimName(s *schedule.State, now time.Time, actor string, source wire.Source) error
	RecordPush(c access.Caller, source wire.Source, trusted bool) error
}

// Spending limits what each actor adds to the log.
type Spending interface {
	Spend(actor string, cost store.Cost) error
}

// Config describes the service.
type Config struct {
	Core      *core.Core
	Store     *store.Store
	Trusts    *Trusts
	Workers   Workers
	Snapshots Snapshots
	Spending  Spending
	// ReviewURL, if set, is where a person can review.
	ReviewURL string
}

// maxCached is how many sources' inspections are remembered.
const maxCached = 256

// A Service remembers the latest inspection of each source.
type Service struct {
	Config
	cache *lru.Cache[string, *inspection] // by the source's key
}

// New returns a service that has inspected nothing yet.
func New(config Config) (*Service, error) {
	cache, err := lru.New[string, *inspection](maxCached)
	return &Service{Config: config, cache: cache}, err
}

// Describe says which project a source is, and whether it is trusted. It works even where
// runclerk.toml is broken, so that a session can start and say so.
func (svc *Service) Describe(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	v, err := svc.visit(ctx, c, source, false)
	if err != nil {
		return wire.ProjectInfo{}, err
	}
	v.Policy, err = v.policyInForce()
	if err != nil && v.cached.fileErr == nil {
		return wire.ProjectInfo{}, err
	}
	return v.info(), nil
}

// List returns the tasks that a caller may ask for.
func (svc *Service) List(ctx context.Context, c access.Caller, source wire.Source) (wire.Listing, error) {
	v, err := svc.Open(ctx, c, source, false)
	if err != nil {
		return wire.Listing{}, err
	}
	listing := wire.Listing{ProjectInfo: v.info(), Tasks: v.Policy.ListedTasks()}
	for _, runner := range v.Catalog.Runners {
		if runner.Problem != nil && len(listing.Tasks) == 0 {
			return listing, runner.Problem
		}
	}
	listing.Problems = v.Policy.Problems()
	return listing, nil
}

// AskMise returns one of mise's views of a project.
func (svc *Service) AskMise(ctx context.Context, c access.Caller, query wire.MiseQuery) (wire.Bytes, error) {
	if !query.View.OfProject() {
		source := wire.Source{Env: query.Source.Env}
		if !c.Local() {
			source = wire.AnyWorker()
		}
		return svc.Workers.AskMise(ctx, wire.AskMise{MiseQuery: wire.MiseQuery{Source: source, View: query.View}})
	}
	query.Source.ForShell = false
	v, err := svc.Open(ctx, c, query.Source, false)
	if err != nil {
		return nil, err
	}
	if !query.Source.Safe && v.Evaluable() == "" {
		return nil, svc.Untrusted(v)
	}
	query.Source = v.Source
	ask := wire.AskMise{MiseQuery: query, Trusted: v.Evaluable(), Secrets: v.Policy.Secrets()}
	if query.View == wire.ViewTasks {
		for _, t := range v.Policy.Open {
			if t.Runner == "mise" {
				ask.Tasks = append(ask.Tasks, t.Name)
			}
		}
	}
	return svc.Workers.AskMise(ctx, ask)
}

// Push makes a snapshot the one that its project's name stands for.
func (svc *Service) Push(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	source, err := svc.Snapshots.Locate(ctx, c, source)
	if err == nil && !source.Remote() {
		err = wire.Errorf(wire.InvalidRequest, "push needs a team server: run `runclerk login URL`, or set RUNCLERK_SERVER")
	}
	if err == nil {
		err = svc.Spending.Spend(c.Actor, store.Cost{Log: spending.NoticeBytes})
	}
	if err != nil {
		return wire.ProjectInfo{}, err
	}
	source.Safe, source.ForShell = true, false
	info, _ := svc.Describe(ctx, c, source) // With no worker to say that it is trusted, it is pushed all the same.
	info.Project, info.Snapshot = source.Project, source.Snapshot
	return info, svc.Snapshots.RecordPush(c, source, info.Trusted)
}
