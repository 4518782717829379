package machine

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/runner/mise"
	"github.com/runclerk/runclerk/workers/workspace"
)

// AskMise returns one of mise's views of a project, as JSON.
func (m *Machine) AskMise(ctx context.Context, ask wire.AskMise) (wire.Bytes, error) {
	if !ask.View.OfProject() {
		return encoded(m.miseCommands(ctx, m.environment(ask.Source), ask.View == wire.ViewAllCommands))
	}
	return withWorkspace(ctx, m, &ask.Source, func(ws Workspace) (wire.Bytes, error) {
		view, err := m.askMise(ctx, ws, ask)
		return ws.rewritePaths(view), err
	})
}

func (m *Machine) askMise(ctx context.Context, ws Workspace, ask wire.AskMise) (wire.Bytes, error) {
	p, config, err := m.trustedConfig(ctx, ws, ask.Source, ask.Trusted)
	if err != nil {
		return nil, err
	}
	host, safe := p.host(), ask.Trusted == ""
	switch ask.View {
	case wire.ViewTools, wire.ViewAllTools:
		return encoded(mise.Tools(ctx, host, config, safe, ask.View == wire.ViewAllTools))
	case wire.ViewEnv:
		return encoded(mise.Env(ctx, host, config, safe, ask.Secrets...))
	case wire.ViewConfig:
		return encoded(mise.Config(ctx, host, config, safe))
	case wire.ViewTasks:
		return p.miseTasks(ctx, config, ask)
	}
	return nil, wire.Errorf(wire.NotFound, "mise has no view %.40q", ask.View)
}

func encoded[T any](value T, err error) (wire.Bytes, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// A taskView is mise://tasks as it was last made, for one choice of tasks.
type taskView struct {
	config *runner.Config
	names  []string
	json   wire.Bytes
}

// miseTasks keeps its answer for as long as the config stands, unless a template could change it.
func (p *project) miseTasks(ctx context.Context, config *runner.Config, ask wire.AskMise) (wire.Bytes, error) {
	if last := p.tasks.Load(); last != nil && last.config == config && slices.Equal(last.names, ask.Tasks) {
		return last.json, nil
	}
	all, err := mise.Tasks(ctx, p.host(), config, ask.Trusted == "", ask.Secrets...)
	if err != nil {
		return nil, err
	}
	open := map[string]bool{}
	for _, name := range ask.Tasks {
		open[name] = true
	}
	view, err := json.Marshal(slices.DeleteFunc(append([]wire.MiseTask{}, all...), func(t wire.MiseTask) bool { return !open[t.Name] }))
	if err == nil && config == p.safe && p.static(ask.Trusted) {
		p.tasks.Store(&taskView{config, ask.Tasks, view})
	}
	return view, err
}

// static reports whether evaluating the trusted config has turned out to change nothing.
func (p *project) static(trusted string) bool {
	p.evaluating.Lock()
	defer p.evaluating.Unlock()
	return trusted != "" && p.evaluated == p.safe
}

// miseCommands works in an empty project of its own, so that it needs none of the caller's.
func (m *Machine) miseCommands(ctx context.Context, env wire.Env, hidden bool) (wire.MiseCommands, error) {
	root := filepath.Join(m.Config.Scratch, "empty")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return wire.MiseCommands{}, err
	}
	empty := location{place: workspace.Place{Root: root, Project: root}, caches: m.Config.Caches.Dir(root)}
	p, err := m.newProject(empty, env, new(files.Watch))
	if err != nil {
		return wire.MiseCommands{}, err
	}
	config, err := builtin.Runners().Load(ctx, p.host(), runner.Options{})
	if err != nil {
		return wire.MiseCommands{}, err
	}
	return mise.Commands(ctx, p.host(), config, hidden)
}

// Resolve says which tool and version an install would get.
func (m *Machine) Resolve(ctx context.Context, ask wire.Resolve) (wire.Tool, error) {
	return withWorkspace(ctx, m, &ask.Source, func(ws Workspace) (wire.Tool, error) {
		p, config, err := m.trustedConfig(ctx, ws, ask.Source, ask.Trusted)
		if err != nil {
			return wire.Tool{}, err
		}
		return mise.Resolve(ctx, p.host(), config, ask.Tool, ask.Version)
	})
}
