package machine

import (
	"context"
	"path/filepath"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A localFolder is the [Workspace] in which the user works. Tasks change it in place.
type localFolder struct{ machine *Machine }

// openFolder returns the workspace of a source that has no snapshot.
func (m *Machine) openFolder(source wire.Source) (Workspace, error) {
	switch {
	case source.Named():
		return nil, wire.Errorf(wire.Forbidden, "a project of a team server needs a snapshot")
	case m.Config.RemoteOnly:
		return nil, wire.Errorf(wire.Forbidden, "a remote worker takes only snapshots")
	}
	return localFolder{m}, nil
}

// localProject returns a source's project, for a question that only a local folder can answer.
func (m *Machine) localProject(ctx context.Context, source wire.Source) (*project, error) {
	folder, err := m.openFolder(source)
	if err != nil {
		return nil, err
	}
	return m.project(ctx, folder, source)
}

// A foundRoot is the root of the project that a folder belongs to, for as long as its watch sees no change.
type foundRoot struct {
	path  string
	watch *files.Watch
}

func (f localFolder) root(source wire.Source) (string, error) {
	key := source.Key()
	if known, ok := f.machine.roots.Get(key); ok && known.watch.Unchanged() {
		return known.path, nil
	}
	watch := new(files.Watch)
	found, err := f.locate(watch, source)
	if err == nil {
		f.machine.roots.Add(key, foundRoot{found.place.Root, watch})
	}
	return found.place.Root, err
}

func (f localFolder) locate(watch *files.Watch, source wire.Source) (location, error) {
	place, err := workspace.Locate(watch, source, f.machine.Config.DataDir, builtin.Runners().IsRoot)
	if err != nil {
		return location{}, err
	}
	return location{place: place, caches: f.machine.Config.Caches.Dir(place.Project)}, nil
}

// checkApproval also gives a task with secrets a private copy, which nobody can edit while it runs.
func (localFolder) checkApproval(ctx context.Context, x *execution) (err error) {
	req := x.request
	exact, objects := x.project.exact(ctx, req.Include), borrowedObjects
	if !x.setting.backend().RemapsPaths {
		objects = filepath.Join(x.project.place.Repo.Common, "objects")
	}
	if req.Approval.Repository == "" {
		return wire.Errorf(wire.Untrusted, "an earlier runclerk took this request and recorded its files in another form, which voids the approval; nothing was run: ask again")
	}
	var state workspace.State
	if len(x.secrets) > 0 && x.kind.writesProject {
		x.setting.copy, state, err = exact.Copy(ctx, x.setting.private, objects)
	} else {
		state, err = exact.State(ctx)
	}
	if err == nil && (state.Tree.String() != req.Approval.Tree || state.Repository != req.Approval.Repository) {
		return wire.Errorf(wire.Untrusted, "the working tree changed after it was asked for, which voids the approval; nothing was run: ask again")
	}
	return err
}

func (localFolder) needsGuard() bool { return true }

// The machine is the user's own, so it has no ceiling and no shares of the disk, and the user installs its tools.

func (localFolder) allows(events.Grants) bool                      { return true }
func (localFolder) resolver([]string) egress.Resolver              { return nil }
func (localFolder) provideTools(context.Context, *execution) error { return nil }

func (localFolder) limitDisk(ctx context.Context, x *execution, run runFunc) error {
	return run(ctx, x)
}

// Tasks see the folder and its repository at their own paths, and their changes are already where they belong.

func (localFolder) rewritePaths(view wire.Bytes) wire.Bytes    { return view }
func (localFolder) addVariables(wire.Env, *events.Requested)   {}
func (localFolder) relocate(_ *execution, st stage) stage      { return st }
func (localFolder) collectChanges(context.Context, *execution) {}
func (localFolder) close()                                     {}
