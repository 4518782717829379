package orchestrator

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
)

// describe works even where runclerk.toml is broken, so that a session can start and say so.
func (o *Orchestrator) describe(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	v, err := o.visit(ctx, c, source, false)
	if err != nil {
		return wire.ProjectInfo{}, err
	}
	if v.policy, err = v.policyFor(v.trust > 0); err != nil && v.fileErr == nil {
		return wire.ProjectInfo{}, err
	}
	return v.info(), nil
}

func (o *Orchestrator) list(ctx context.Context, c access.Caller, source wire.Source) (wire.Listing, error) {
	v, err := o.open(ctx, c, source, false)
	if err != nil {
		return wire.Listing{}, err
	}
	listing := wire.Listing{ProjectInfo: v.info(), Tasks: v.policy.Recipes()}
	for _, runner := range v.Catalog.Runners {
		if runner.Problem != nil && len(listing.Tasks) == 0 {
			return listing, runner.Problem
		}
	}
	listing.Problems = v.policy.Problems()
	return listing, nil
}

func (o *Orchestrator) askMise(ctx context.Context, c access.Caller, query wire.MiseQuery) (wire.Bytes, error) {
	if query.View == wire.ViewCommands || query.View == wire.ViewAllCommands { // They are about no project.
		source := wire.Source{Env: query.Source.Env}
		if !c.Local() {
			source = wire.Source{Snapshot: "any"} // Any worker will do, with its own mise.
		}
		return o.leases.AskMise(ctx, wire.AskMise{MiseQuery: wire.MiseQuery{Source: source, View: query.View}})
	}
	v, err := o.open(ctx, c, query.Source, false)
	if err != nil {
		return nil, err
	}
	if !query.Source.Safe && v.trust == 0 {
		return nil, o.untrusted(v)
	}
	query.Source = v.source
	ask := wire.AskMise{MiseQuery: query, Trusted: v.evaluable(), Secrets: v.file.Secrets()}
	if query.View == wire.ViewTasks {
		for _, t := range v.policy.Open {
			if t.Runner == "mise" {
				ask.Tasks = append(ask.Tasks, t.Name)
			}
		}
	}
	return o.leases.AskMise(ctx, ask)
}
