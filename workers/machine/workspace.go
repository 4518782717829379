package machine

import (
	"context"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A Workspace is where a project's files are: the user's own folder ([localFolder]), or a checkout
// of a snapshot ([remoteCheckout]). What differs between the two is behind this interface. One is
// opened for each question and each execution.
type Workspace interface {
	// root returns the root of a source's project.
	root(source wire.Source) (string, error)
	// locate finds the project of the source for which the workspace was opened.
	locate(watch *files.Watch, source wire.Source) (location, error)
	// rewritePaths returns JSON with the workspace's paths as tasks see them.
	rewritePaths(view wire.Bytes) wire.Bytes
	// addVariables adds what a task is told about its files.
	addVariables(env wire.Env, req *events.Requested)
	// allows reports whether the machine's owner lets work in the workspace have these grants.
	allows(grants events.Grants) bool
	// resolver returns the proxy's resolver for granted hosts. nil is the system's.
	resolver(granted []string) egress.Resolver
	// needsGuard reports whether the user's own tools and other tasks use the same files.
	needsGuard() bool

	// The next five are steps of an execution, in their order.

	// provideTools installs the tools that a task lacks, where that is the machine's job.
	provideTools(ctx context.Context, x *execution) error
	// checkApproval fails unless the files are those that a person approved.
	checkApproval(ctx context.Context, x *execution) error
	// limitDisk calls run, and stops it if it takes more of the disk than it may.
	limitDisk(ctx context.Context, x *execution, run runFunc) error
	// relocate returns a stage that shows the files at the path where tasks expect them.
	relocate(x *execution, st stage) stage
	// collectChanges gets what an execution wrote to the user, and records that in its outcome.
	collectChanges(ctx context.Context, x *execution)

	// close gives the files back. A second call does nothing.
	close()
}

// A location is where a workspace has a project, and what belongs to it.
type location struct {
	place    workspace.Place
	caches   string // holds the private home and the runners' state
	taskRoot string // where tasks see the root, if not at its own path
}

// openWorkspace opens the execution's workspace, and decides whether it starts clean.
func (x *execution) openWorkspace(ctx context.Context) (Workspace, error) {
	m, req := x.machine, x.request
	x.clean = len(req.Grants.Secrets) > 0
	if !req.Remote() {
		return m.openFolder(x.inputs.Source)
	}
	if err := m.checkCeiling(req.Grants, x.level); err != nil {
		return nil, err
	}
	x.clean = x.clean || req.Approval != nil
	checkout, err := m.checkOut(ctx, x.inputs.Source, x.clean)
	if err != nil {
		return nil, err
	}
	checkout.reusable = false // Until its changes are collected.
	x.inputs.Source = checkout.source
	return checkout, nil
}

// environment returns the variables for a question about no project. Only the user of this machine
// chooses them; a team's questions get the machine's own.
func (m *Machine) environment(source wire.Source) wire.Env {
	if source.Remote() || m.Config.RemoteOnly {
		return m.Config.Env
	}
	return source.Env
}

// maxReadings bounds the snapshots that are read at once. Each may start processes, and a whole
// team's at one moment would starve the worker of the time to renew its lease.
const maxReadings = 8

// withWorkspace answers a question about a source. For a snapshot it points the source at a checkout,
// and takes one question at a time for each actor and project, so that a burst of them needs only one.
func withWorkspace[T any](ctx context.Context, m *Machine, source *wire.Source, answer func(Workspace) (T, error)) (none T, err error) {
	if !source.Remote() {
		folder, err := m.openFolder(*source)
		if err != nil {
			return none, err
		}
		return answer(folder)
	}
	defer m.readers.lock(source.Project + "\x00" + source.Actor)()
	if err := m.readings.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer m.readings.Release(1)
	checkout, err := m.checkOut(ctx, *source, false)
	if err != nil {
		return none, err
	}
	defer checkout.close()
	*source = checkout.source
	return answer(checkout)
}
