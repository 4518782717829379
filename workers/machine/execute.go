package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/redact"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Output takes what an execution prints.
type Output interface {
	Writer(stream int) io.Writer
	// Close returns once all is stored.
	Close() ([2]events.Stream, error)
}

var errTimeout = errors.New("time limit")

// An execution is one assignment on its way through the machine.
type execution struct {
	machine *Machine
	id      string
	request *events.Requested
	inputs  wire.Inputs
	level   events.Level // of its sandbox

	project  *project // nil until it has been read
	config   *runner.Config
	checkout *workspace.Checkout // of a remote execution
	departed bool                // it has given the checkout back
	setting  setting
	secrets  wire.Env
	out      [2]io.Writer
	denied   func([]events.Denial)
	view     sandbox.View // of its last process
	seenRoot string       // where that saw the project, if not at its own path
	refusals refusalList
	end      events.Finished
}

// Execute runs an assignment to its end, and closes out. denied learns of refused hosts before that.
func (m *Machine) Execute(ctx context.Context, a wire.Assignment, out Output, denied func([]events.Denial)) events.Finished {
	x := &execution{machine: m, id: a.ID, request: a.Requested, inputs: a.Inputs, level: a.Sandbox, denied: denied}
	defer x.release()
	err := x.prepare(ctx)
	if timeout := a.Requested.Grants.Limits.Timeout(); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
	}
	// Output passes the masks first, so that no secret is stored or reaches a denial.
	secrets := slices.Collect(maps.Values(x.secrets))
	var tails [2]tail
	var masks []*redact.Writer
	for stream := range x.out {
		if x.out[stream] = io.MultiWriter(out.Writer(stream), &tails[stream]); len(secrets) > 0 {
			masks = append(masks, redact.NewWriter(x.out[stream], secrets))
			x.out[stream] = masks[stream]
		}
	}
	if err == nil && a.Requested.Kind == events.KindInstall {
		err = x.install(ctx)
	} else if err == nil {
		err = x.withinDiskShare(ctx, x.task)
	}
	halted := context.Cause(ctx)
	for _, mask := range masks {
		err = cmp.Or(err, mask.Flush())
	}
	streams, storeErr := out.Close()
	x.end.Stdout, x.end.Stderr = streams[frame.Stdout], streams[frame.Stderr]
	x.conclude(err, halted, storeErr)
	x.depart(ctx)
	x.departed = true

	x.end.Reason = redact.String(x.end.Reason, secrets)
	if x.project != nil {
		scene := x.scene()
		scene.Refusals = x.refusals.all()
		x.end.Denials = scene.Explain(&x.end, string(tails[frame.Stderr])+"\n"+string(tails[frame.Stdout]))
	}
	return x.end
}

// release deletes what the execution still has on the disk. It has a checkout only after a panic.
func (x *execution) release() {
	if x.checkout != nil && !x.departed {
		x.machine.checkouts.Discard(x.checkout)
	}
	if x.setting.private != "" {
		_ = workspace.Remove(x.setting.private) // The next start empties the scratch folder.
	}
}

// conclude names the status. err is what kept the work from running, and halted what interrupted it.
func (x *execution) conclude(err, halted, storeErr error) {
	end := &x.end
	switch {
	case errors.Is(halted, ErrCutOff) || errors.Is(err, sandbox.ErrDeadline):
		end.Status, end.Reason = events.Lost, ErrCutOff.Error()
	case errors.Is(err, sandbox.ErrLost):
		end.Status, end.Reason = events.Lost, err.Error()
	case storeErr != nil:
		end.Status, end.Reason = events.Errored, "its output could not be stored: "+storeErr.Error()
	case errors.Is(halted, errTimeout):
		end.Status, end.Limit = events.TimedOut, events.LimitTimeout
		end.Reason = fmt.Sprintf("it reached its time limit of %s", x.request.Grants.Limits.Timeout())
	case errors.Is(halted, ErrStopping):
		end.Status, end.Reason = events.Cancelled, halted.Error()
	case halted != nil:
		end.Status = events.Cancelled
	case wire.Is(err, wire.Untrusted), wire.Is(err, wire.UnsafeArgument):
		end.Status, end.Reason = events.Rejected, err.Error()
	case err != nil:
		end.Status, end.Reason = events.Errored, err.Error()
	case end.ExitCode != nil && *end.ExitCode == 0:
		end.Status, end.Limit = events.Succeeded, ""
	case end.Limit != "":
		end.Status, end.Reason = events.Failed, fmt.Sprintf("it reached its %s limit", end.Limit)
	default:
		end.Status = events.Failed
	}
}

// startsClean reports whether an execution must get nothing that others wrote: an empty home, and
// a new checkout if it has a snapshot.
func startsClean(req *events.Requested) bool {
	return len(req.Grants.Secrets) > 0 || req.Approval != nil && req.Snapshot != ""
}

// prepare checks, just before the start, that the files are still those that were trusted and approved.
func (x *execution) prepare(ctx context.Context) (err error) {
	m, req := x.machine, x.request
	if err := x.arrive(ctx); err != nil {
		return err
	}
	if x.project, x.config, err = m.trustedConfig(ctx, x.inputs.Source, req.Config); err != nil {
		return err
	}
	if x.project.place.Project != req.Project {
		return wire.Errorf(wire.Untrusted, "%s has become another project since it was asked for, so nothing was run: ask again", req.Dir)
	}
	if err := x.installMissing(ctx); err != nil {
		return err
	}
	// A template can read files that have changed since the arguments were admitted.
	if err := x.project.checkArguments(ctx, x.config, req, x.inputs); err != nil {
		return err
	}
	if x.secrets, err = m.Config.Secrets.Values(x.project.place.Project, req.Grants.Secrets); err != nil {
		return err
	}
	x.setting = setting{level: x.level, grants: req.Grants, writable: req.Kind == events.KindTask}
	if startsClean(req) {
		x.setting.private = filepath.Join(m.Config.Scratch, x.id)
		if err := os.MkdirAll(x.setting.private, 0o700); err != nil {
			return err
		}
	}
	if req.Approval == nil || x.checkout != nil { // A snapshot cannot change.
		return nil
	}
	exact, objects := x.project.exact(ctx, req.Include), borrowedObjects
	if !x.setting.backend().RemapsPaths {
		objects = filepath.Join(x.project.place.Repo.Common, "objects")
	}
	var digest string
	if len(x.secrets) > 0 && req.Kind == events.KindTask {
		x.setting.copy, digest, err = exact.Copy(ctx, x.setting.private, objects)
	} else {
		digest, err = exact.Digest(ctx)
	}
	if err == nil && digest != req.Approval.Tree {
		return wire.Errorf(wire.Untrusted, "the working tree changed after it was asked for, which voids the approval; nothing was run: ask again")
	}
	return err
}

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
	p, err := m.project(ctx, ask.Source)
	if err != nil {
		return prepared, err
	}
	if _, err := m.Config.Secrets.Values(p.place.Project, ask.Secrets); err != nil {
		return prepared, err
	}
	exact := p.exact(ctx, ask.Include)
	if ask.Store {
		return exact.Store(ctx, m.Config.Server.Results(p.place.Project, "")) // No execution has begun.
	}
	prepared.Tree, err = exact.Digest(ctx)
	return prepared, err
}

// ReadUnstored returns a file that [Machine.Prepare] did not store, for a person who asks to read it.
func (m *Machine) ReadUnstored(ctx context.Context, ask wire.ReadUnstored) (wire.Bytes, error) {
	p, err := m.project(ctx, ask.Source)
	if err != nil {
		return nil, err
	}
	return workspace.ReadUnstored(p.place.Root, ask.File)
}

func (x *execution) task(ctx context.Context) error {
	call, err := x.config.Command(x.request.Argv)
	if err == nil {
		_, err = x.run(ctx, call)
	}
	return err
}

// run runs one process of the execution, with its grants and with its output recorded.
func (x *execution) run(ctx context.Context, call runner.Call) (exitCode int, err error) {
	st, err := x.project.stage(call, x.setting)
	if err != nil {
		return 0, err
	}
	if err := x.project.lendRegistries(&st, x.setting); err != nil {
		return 0, err
	}
	backend := x.setting.backend()
	if !backend.Confines {
		maps.Copy(st.env, egress.Direct(x.project.env))
	}
	if x.relocate(&st); x.checkout != nil {
		st.env["RUNCLERK_GIT_COMMIT"], st.env["RUNCLERK_GIT_DIRTY"] = x.request.Git.Commit, strconv.FormatBool(x.request.Git.Dirty)
	}
	maps.Copy(st.env, x.inputs.Passed)
	maps.Copy(st.env, x.secrets)
	for key, value := range x.inputs.Content {
		st.env[wire.ContentPrefix+strings.ToUpper(key)] = value
	}
	st.env["RUNCLERK_EXECUTION_ID"] = x.id
	cmd := st.command(call.Argv)
	cmd.Stdout, cmd.Stderr, cmd.Deadline = x.out[frame.Stdout], x.out[frame.Stderr], x.machine.Config.Lease
	var proxy *egress.Proxy
	// With no private loopback a port number is open on every host, so a task with no grant gets not even the proxy's.
	if grants := x.request.Grants; backend.PrivateLoopback || backend.Confines && len(grants.Network) > 0 {
		config := egress.Config{Allow: grants.Network, Listen: grants.Listen, Env: x.project.env, Project: x.project.place.Root, Registries: &x.machine.registries}
		if x.checkout != nil && !x.machine.Config.Ceiling.Ports {
			config.Resolver = outward{grants.Network}
		}
		proxy = egress.New(config)
		cmd.Network, cmd.HostPorts = proxy, proxy.HostPorts()
	}
	hosts := x.watchHosts(proxy)
	result, err := x.runGuarded(ctx, &st, cmd)
	x.end.Hosts = append(x.end.Hosts, hosts()...)
	if err != nil {
		return 0, err
	}
	x.end.ExitCode, x.end.Signal, x.end.Limit = &result.ExitCode, result.Signal, result.Limit
	x.end.Usage.CPUMS += result.Usage.CPUMS
	x.end.Usage.PeakMemoryBytes = max(x.end.Usage.PeakMemoryBytes, result.Usage.PeakMemoryBytes)
	x.view = st.view
	return result.ExitCode, nil
}
