package machine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A Server is what a machine asks of the orchestrator, for projects that come as snapshots.
type Server interface {
	// Blobs is for reading, and Results for sending what an execution changed as well.
	Blobs(project string) transfer.Server
	Results(project, execution string) transfer.Server
	// Install has a tool installed here, as an execution of its own, for a running one.
	Install(ctx context.Context, execution, tool string) error
}

// workspaceFolder is where a task sees its project's checkout, on every worker alike: build caches
// are keyed by path.
const workspaceFolder = "/workspace"

// A remoteCheckout is the [Workspace] that holds a snapshot. It is lent to one question or execution
// at a time, with its actor's home.
type remoteCheckout struct {
	machine  *Machine
	files    *workspace.Checkout
	source   wire.Source // names the checkout's folder, and has this machine's own environment
	reusable bool        // whether close keeps the files for the actor's next execution
	closed   bool
}

// checkOut returns a workspace with a source's snapshot. With fresh, nothing has run in it.
func (m *Machine) checkOut(ctx context.Context, source wire.Source, fresh bool) (*remoteCheckout, error) {
	if err := wire.CheckProjectName(source.Project); err != nil {
		return nil, err
	}
	m.MakeRoom()
	if err := m.Trouble(); err != nil {
		return nil, wire.Errorf(wire.StoreFull, "on the worker, %v", err)
	}
	checkout, err := m.checkouts.Take(ctx, m.Config.Server.Blobs(source.Project), source, fresh)
	if err != nil {
		return nil, err
	}
	local := wire.Source{Dir: checkout.Path, Project: source.Project, Actor: source.Actor, Env: maps.Clone(m.Config.Env), ForShell: source.ForShell}
	maps.Copy(local.Env, source.Env.ConfigChoice())
	if filepath.IsLocal(source.Justfile) {
		local.Justfile = filepath.Join(checkout.Path, source.Justfile)
	}
	m.homes.Use(source.Project, source.Actor)
	return &remoteCheckout{machine: m, files: checkout, source: local, reusable: true}, nil
}

func (c *remoteCheckout) close() {
	if c.closed {
		return
	}
	c.closed = true
	defer c.machine.homes.Release(c.source.Project, c.source.Actor)
	if c.reusable {
		c.machine.checkouts.Return(c.files)
	} else {
		c.machine.checkouts.Discard(c.files)
	}
}

func (*remoteCheckout) root(source wire.Source) (string, error) { return source.Dir, nil }

// locate also confines the watch: to a snapshot's config, which its sender wrote, all of this
// machine but the checkout looks empty. The tool store stays, since tasks see that too.
func (c *remoteCheckout) locate(watch *files.Watch, source wire.Source) (location, error) {
	m := c.machine
	visible := append(builtin.Runners().Stores(m.Config.Env), source.Dir)
	watch.Confine = func(path string) bool {
		path = files.Real(path)
		return slices.ContainsFunc(visible, func(dir string) bool { return files.Within(dir, path) })
	}
	found := location{
		place:  workspace.Place{Root: source.Dir, Project: source.Project},
		caches: m.Config.Caches.ActorDir(source.Project, source.Actor), // What one actor's tasks write must not steer another's.
	}
	if sandbox.BackendOf(m.Config.Level).RemapsPaths {
		found.taskRoot = filepath.Join(workspaceFolder, filepath.Base(source.Dir))
	}
	return found, nil
}

func (c *remoteCheckout) rewritePaths(view wire.Bytes) wire.Bytes {
	return bytes.ReplaceAll(view, []byte(filepath.Dir(c.source.Dir)), []byte(workspaceFolder))
}

// addVariables says what git would, since a checkout has no repository.
func (*remoteCheckout) addVariables(env wire.Env, req *events.Requested) {
	env["RUNCLERK_GIT_COMMIT"], env["RUNCLERK_GIT_DIRTY"] = req.Git.Commit, strconv.FormatBool(req.Git.Dirty)
}

func (c *remoteCheckout) allows(grants events.Grants) bool {
	return c.machine.Config.Ceiling.Exceeded(grants) == ""
}

func (c *remoteCheckout) resolver(granted []string) egress.Resolver {
	if c.machine.Config.Ceiling.Ports {
		return nil
	}
	return outward{granted}
}

func (*remoteCheckout) needsGuard() bool { return false }

// checkApproval has nothing to do, since a snapshot cannot change.
func (*remoteCheckout) checkApproval(context.Context, *execution) error { return nil }

// provideTools has the server queue an install of each missing tool, and then reads the config again.
func (c *remoteCheckout) provideTools(ctx context.Context, x *execution) (err error) {
	missing := x.config.Missing(x.request.Runner, x.request.Task)
	if len(missing) == 0 {
		return nil
	}
	for _, tool := range missing {
		if err := c.machine.Config.Server.Install(ctx, x.id, tool); err != nil {
			return fmt.Errorf("it needs %s: %w", tool, err)
		}
	}
	x.project, x.config, err = c.machine.trustedConfig(ctx, c, c.source, x.request.Config)
	return err
}

// relocate shows a task its checkout at [workspaceFolder].
func (*remoteCheckout) relocate(x *execution, st stage) stage {
	if !x.setting.backend().RemapsPaths {
		return st
	}
	from, to := filepath.Dir(x.project.place.Root), workspaceFolder
	st.move(from, to)
	st.dir = to + strings.TrimPrefix(st.dir, from)
	x.seenRoot = st.dir
	for i, pin := range st.view.Pins {
		if files.Within(from, pin.Path) {
			st.view.Pins[i].Path = to + pin.Path[len(from):]
		}
	}
	for name, value := range st.env {
		st.env[name] = strings.ReplaceAll(value, from+"/", to+"/")
	}
	return st
}
