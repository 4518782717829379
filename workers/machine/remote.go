package machine

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A Server is what a machine asks of the orchestrator, for projects that come as snapshots.
type Server interface {
	// Blobs is for reading, and Results for sending what an execution changed as well.
	Blobs(project string) tree.Server
	Results(project, execution string) tree.Server
	// Install has a tool installed here, as an execution of its own, for a running one.
	Install(ctx context.Context, execution, tool string) error
}

// workspaceFolder is where a task sees its project's checkout, on every worker alike: build caches
// are keyed by path.
const workspaceFolder = "/workspace"

// checkout lends a folder that holds a source's snapshot, and returns the source as a local one
// with this machine's own environment.
func (m *Machine) checkout(ctx context.Context, source wire.Source, fresh bool) (wire.Source, *workspace.Checkout, error) {
	if err := wire.CheckProjectName(source.Project); err != nil {
		return source, nil, err
	}
	m.MakeRoom()
	if err := m.Trouble(); err != nil {
		return source, nil, wire.Errorf(wire.StoreFull, "on the worker, %v", err)
	}
	checkout, err := m.checkouts.Take(ctx, m.Config.Server.Blobs(source.Project), source, fresh)
	if err != nil {
		return source, nil, err
	}
	local := wire.Source{Dir: checkout.Path, Project: source.Project, Actor: source.Actor, Env: maps.Clone(m.Config.Env)}
	if local.Env["MISE_ENV"] = source.Env["MISE_ENV"]; filepath.IsLocal(source.Justfile) {
		local.Justfile = filepath.Join(checkout.Path, source.Justfile)
	}
	return local, checkout, nil
}

// maxReadings bounds the snapshots that are read at once. Each may start processes, and a whole
// team's at one moment would starve the worker of the time to renew its lease.
const maxReadings = 8

// reading answers a question about a source, which may be a snapshot. It takes one question at a
// time for each actor and project, so that a burst of them needs one checkout.
func reading[T any](ctx context.Context, m *Machine, source *wire.Source, answer func() (T, error)) (none T, err error) {
	if source.Snapshot == "" {
		return answer()
	}
	defer m.readers.lock(source.Project + "\x00" + source.Actor)()
	if err := m.readings.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer m.readings.Release(1)
	var checkout *workspace.Checkout
	if *source, checkout, err = m.checkout(ctx, *source, false); err != nil {
		return none, err
	}
	defer m.checkouts.Return(checkout)
	m.homes.Use(source.Project, source.Actor)
	defer m.homes.Release(source.Project, source.Actor)
	return answer()
}

// locate finds a source's project. To a snapshot's config, which its sender wrote, all of this
// machine but the checkout looks empty. The tool store stays, since tasks see that too.
func (m *Machine) locate(watch *files.Watch, source wire.Source) (workspace.Place, error) {
	if source.Project == "" {
		return workspace.Locate(watch, source, m.Config.DataDir, builtin.Runners().IsRoot)
	}
	if !files.Within(m.checkouts.Dir, source.Dir) {
		return workspace.Place{}, wire.Errorf(wire.Forbidden, "a project of a team server needs a snapshot")
	}
	visible := append(builtin.Runners().Stores(m.Config.Env), source.Dir)
	watch.Confine = func(path string) bool {
		path = files.Real(path)
		return slices.ContainsFunc(visible, func(dir string) bool { return files.Within(dir, path) })
	}
	return workspace.Place{Root: source.Dir, Project: source.Project}, nil
}

// arrive checks out an execution's snapshot, if it has one.
func (x *execution) arrive(ctx context.Context) (err error) {
	m, req := x.machine, x.request
	if req.Snapshot == "" {
		return nil
	}
	if need := m.Config.Ceiling.Exceeded(req.Grants); need != "" || x.level != m.Config.Level && !req.Grants.Unconfined {
		return fmt.Errorf("this worker does not allow what it is granted (--allow %s)", need)
	}
	if !m.Config.Ceiling.Ports {
		if err := checkGrantedAddresses(req.Grants.Network, net.InterfaceAddrs); err != nil {
			return err
		}
	}
	x.inputs.Source, x.checkout, err = m.checkout(ctx, x.inputs.Source, startsClean(req))
	if err == nil {
		m.homes.Use(x.inputs.Source.Project, x.inputs.Source.Actor)
	}
	return err
}

// installMissing has the tools installed that a remote task needs, and reads the config again.
func (x *execution) installMissing(ctx context.Context) (err error) {
	missing := x.config.Missing(x.request.Runner, x.request.Task)
	if x.checkout == nil || x.request.Kind != events.KindTask || len(missing) == 0 {
		return nil
	}
	for _, tool := range missing {
		if err := x.machine.Config.Server.Install(ctx, x.id, tool); err != nil {
			return fmt.Errorf("it needs %s: %w", tool, err)
		}
	}
	x.project, x.config, err = x.machine.trustedConfig(ctx, x.inputs.Source, x.request.Config)
	return err
}

// relocate shows a task its checkout at [workspaceFolder].
func (x *execution) relocate(st *stage) {
	if x.checkout == nil || !x.setting.backend().RemapsPaths {
		return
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
}

// returnTimeout bounds sending back what a task changed.
const returnTimeout = 10 * time.Minute

// depart sends what a remote task changed, and gives the checkout back. What a task with secrets
// wrote could hold them, and is never sent.
func (x *execution) depart(ctx context.Context) {
	m := x.machine
	if x.checkout == nil {
		return
	}
	defer m.homes.Release(x.inputs.Source.Project, x.inputs.Source.Actor)
	switch {
	case x.request.Kind != events.KindTask || len(x.secrets) > 0 || x.end.Status == events.Rejected:
		m.checkouts.Return(x.checkout)
		return
	case x.view.Level == "": // Its sandbox failed, perhaps after the task had begun to write.
		m.checkouts.Discard(x.checkout)
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), returnTimeout)
	defer cancel()
	reusable, err := x.sendChanges(ctx)
	if err != nil {
		slog.Warn("a task's changes were not sent", "execution", x.id, "error", err)
		x.end.ChangesLost = true
		x.end.Reason = strings.TrimPrefix(x.end.Reason+"; the worker could not send the files that it changed: "+err.Error(), "; ")
	}
	if reusable && x.checkout.Tidy() == nil {
		m.checkouts.Return(x.checkout)
	} else {
		m.checkouts.Discard(x.checkout)
	}
}

// sendChanges also reports whether the checkout can serve another execution. It cannot if the task
// left config or a dotenv file that git ignores, which would be taken for part of the next snapshot.
func (x *execution) sendChanges(ctx context.Context) (reusable bool, err error) {
	// A task cannot change config, but it can add some: a local override, or a file task.
	after, err := x.machine.project(ctx, x.inputs.Source)
	if err != nil {
		return false, err
	}
	given := x.checkout.Root
	remarks, err := x.checkout.Rescan(ctx, x.project.listFiles)
	if err != nil {
		return false, err
	}
	reusable = true
	for _, f := range after.files {
		switch {
		case after == x.project || slices.Contains(x.project.files, f):
		case f.Role != events.RoleData:
			x.end.Withheld, reusable = append(x.end.Withheld, f.Path), false
		case filepath.IsLocal(f.Path) && !x.checkout.Has(f.Path):
			reusable = false
		}
	}
	for _, path := range remarks.LeftOut {
		x.end.LeftOut = append(x.end.LeftOut, display.Clip(path, 200))
	}
	if x.checkout.Root == given && len(remarks.Modes) == 0 {
		return reusable, nil
	}
	results := x.machine.Config.Server.Results(x.project.place.Project, x.id)
	if err := x.checkout.Send(ctx, results); err != nil {
		return false, err
	}
	if len(remarks.Modes) > 0 {
		root, err := snapshot.SendModes(ctx, results, remarks.Modes)
		if err != nil {
			return false, err
		}
		x.end.Modes = root.String()
	}
	x.end.Result = x.checkout.Root.String()
	return reusable, nil
}

// listFiles is the checkout's [snapshot.Lister]. git is lent an empty repository for that. Tasks are
// not: they would take it for one with no files.
func (p *project) listFiles(ctx context.Context) (unignored, ignored []string, err error) {
	repo := filepath.Join(p.machine.Config.Scratch, "empty.git")
	if err := workspace.EmptyRepo(repo); err != nil {
		return nil, nil, err
	}
	out, err := p.gitIn(p.place.Root, sandbox.Mount{Path: repo})(ctx, ".", "--git-dir", repo, "--work-tree", ".", "--no-optional-locks",
		"status", "--porcelain", "-z", "--untracked-files=all", "--ignored=matching")
	for line := range strings.SplitSeq(string(out), "\x00") {
		if path, ok := strings.CutPrefix(line, "!! "); ok {
			ignored = append(ignored, path)
		} else if path, ok := strings.CutPrefix(line, "?? "); ok && !strings.HasSuffix(path, "/") { // That is a repository of its own.
			unignored = append(unignored, path)
		}
	}
	return unignored, ignored, err
}

// atWorkspace returns JSON with a checkout's path as tasks see it.
func atWorkspace(view wire.Bytes, source wire.Source) wire.Bytes {
	if source.Project == "" {
		return view
	}
	return bytes.ReplaceAll(view, []byte(filepath.Dir(source.Dir)), []byte(workspaceFolder))
}
