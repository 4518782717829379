package machine

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/workspace"
)

// exact describes the files that an approval of a local run covers.
func (p *project) exact(ctx context.Context, include []string) workspace.Exact {
	exact := workspace.Exact{Place: p.place, Include: include, Commit: p.git.Get(ctx).Commit}
	if p.place.Repo.Top != "" {
		exact.Git = p.gitIn(p.place.Root)
	}
	for _, f := range p.allFiles() {
		for _, path := range []string{f.Path, strings.TrimPrefix(f.Abs, p.place.Root+"/")} {
			if filepath.IsLocal(path) && filepath.Dir(filepath.Join(p.place.Root, path)) == filepath.Dir(f.Abs) {
				exact.Config = append(exact.Config, path)
				if f.Role != events.RoleDefinition {
					exact.Settings = append(exact.Settings, path)
				}
			}
		}
	}
	return exact
}

// Prepare checks that an execution could start once approved, and may store the tree for its review.
func (m *Machine) Prepare(ctx context.Context, ask wire.Prepare) (prepared wire.Prepared, err error) {
	p, err := m.localProject(ctx, ask.Source)
	if err != nil {
		return prepared, err
	}
	if _, err := m.Config.Secrets.Values(p.place.Project, ask.Secrets); err != nil {
		return prepared, err
	}
	exact := p.exact(ctx, ask.Include)
	var state workspace.State
	var stored workspace.Stored
	if ask.Store {
		state, stored, err = exact.Store(ctx, m.Config.Server.Results(p.place.Project, "")) // No execution has begun.
	} else {
		state, err = exact.State(ctx)
	}
	return wire.Prepared{Tree: state.Tree.String(), Repository: state.Repository, Snapshot: stored.Snapshot, Unstored: stored.Unstored}, err
}

// ReadUnstored returns a file that [Machine.Prepare] did not store, for a person who asks to read it.
func (m *Machine) ReadUnstored(ctx context.Context, ask wire.ReadUnstored) (wire.Bytes, error) {
	p, err := m.localProject(ctx, ask.Source)
	if err != nil {
		return nil, err
	}
	return workspace.ReadUnstored(p.place.Root, ask.File)
}
