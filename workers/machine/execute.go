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
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/redact"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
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
	kind    kind
	out     [2]io.Writer
	caller  *Caller // nil unless the request is attached
	denied  func([]events.Denial)

	// These are set by prepare, as far as it gets.
	workspace Workspace
	clean     bool // it gets nothing that others wrote: an empty home, and a new checkout if it has a snapshot
	project   *project
	config    *runner.Config
	secrets   wire.Env
	setting   setting
	member    membership

	ran      bool         // one of its processes has started and ended
	view     sandbox.View // of its last process
	seenRoot string       // where that saw the project, if not at its own path
	refusals refusalList
	end      events.Finished
}

// Execute runs an assignment to its end, and closes out. denied learns of refused hosts before that.
// The caller must have checked its kind with [CanRun].
func (m *Machine) Execute(ctx context.Context, a wire.Assignment, out Output, caller *Caller, denied func([]events.Denial)) events.Finished {
	x := &execution{machine: m, id: a.ID, request: a.Requested, inputs: a.Inputs, level: a.Sandbox, kind: kindOf(a.Requested.Kind), caller: caller, denied: denied}
	defer x.release()
	err := x.prepare(ctx)
	if err == nil {
		ctx, err = x.enterSession(ctx)
	}
	if timeout := a.Requested.Grants.Limits.Timeout(); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
	}
	// Output passes the masks first, so that no secret is stored or reaches a denial.
	secrets := x.masked()
	var tails [2]tail
	var masks []*redact.Writer
	for stream := range x.out {
		x.out[stream] = io.MultiWriter(out.Writer(stream), &tails[stream])
		if len(secrets) > 0 {
			masks = append(masks, redact.NewWriter(x.out[stream], secrets))
			x.out[stream] = masks[stream]
		}
	}
	if err == nil {
		err = x.kind.run(ctx, x)
	}
	halted := context.Cause(ctx)
	for _, mask := range masks {
		err = cmp.Or(err, mask.Flush())
	}
	streams, storeErr := out.Close()
	x.end.Stdout, x.end.Stderr = streams[frame.Stdout], streams[frame.Stderr]
	x.conclude(err, halted, storeErr)
	if x.workspace != nil {
		x.workspace.collectChanges(ctx, x)
		x.workspace.close()
	}

	if x.project != nil {
		scene := x.scene()
		scene.Refusals = x.refusals.all()
		x.end.Denials = scene.Explain(&x.end, string(tails[frame.Stderr])+"\n"+string(tails[frame.Stdout]))
	}
	maskOutcome(&x.end, secrets)
	return x.end
}

// release leaves the session, and deletes what the execution still has on the disk. Its workspace is still open only after a panic.
func (x *execution) release() {
	x.machine.sessions.leave(x)
	if x.workspace != nil {
		x.workspace.close()
	}
	if x.setting.private != "" {
		_ = files.RemoveAll(x.setting.private) // The next start empties the scratch folder.
	}
}

// conclude names the status. err is what kept the work from running, and halted what interrupted it.
func (x *execution) conclude(err, halted, storeErr error) {
	end := &x.end
	switch {
	case errors.Is(halted, ErrCutOff) || errors.Is(err, sandbox.ErrDeadline):
		end.Status, end.Reason = events.Lost, ErrCutOff.Error()
	case errors.As(halted, new(sessionEnd)):
		end.Status, end.Reason = events.Cancelled, halted.Error()
	case errors.Is(err, sandbox.ErrLost):
		end.Status, end.Reason = events.Lost, err.Error()
	case storeErr != nil:
		end.Status, end.Reason = events.Errored, "its output could not be stored: "+storeErr.Error()
	case errors.Is(halted, errTimeout):
		end.Status, end.Limit = events.TimedOut, events.LimitTimeout
		end.Reason = fmt.Sprintf("it reached its time limit of %s", x.request.Grants.Limits.Timeout())
	case errors.Is(halted, ErrOutputLimit):
		end.Status, end.Reason = events.Failed, halted.Error()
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

// prepare checks, just before the start, that the files are still those that were trusted and approved.
func (x *execution) prepare(ctx context.Context) (err error) {
	m, req := x.machine, x.request
	x.workspace, err = x.openWorkspace(ctx)
	if err != nil {
		return err
	}
	x.project, x.config, err = m.trustedConfig(ctx, x.workspace, x.inputs.Source, req.Config)
	if err != nil {
		return err
	}
	if x.project.place.Project != req.Project {
		return wire.Errorf(wire.Untrusted, "%s has become another project since it was asked for, so nothing was run: ask again", req.Dir)
	}
	if x.kind.usesRunner {
		if err := x.workspace.provideTools(ctx, x); err != nil {
			return err
		}
	}
	// A template can read files that have changed since the arguments were admitted.
	if err := x.project.checkArguments(ctx, x.workspace, x.config, req, x.inputs); err != nil {
		return err
	}
	x.secrets, err = m.Config.Secrets.Values(x.project.place.Project, req.Grants.Secrets)
	if err != nil {
		return err
	}
	x.setting = setting{level: x.level, grants: req.Grants, writable: x.kind.writesProject}
	if x.clean {
		x.setting.private = filepath.Join(m.Config.Scratch, x.id)
		if err := os.MkdirAll(x.setting.private, 0o700); err != nil {
			return err
		}
	}
	if req.Approval == nil {
		return nil
	}
	return x.workspace.checkApproval(ctx, x)
}

// run runs one process of the execution, with its grants and with its output recorded.
func (x *execution) run(ctx context.Context, call runner.Call) (exitCode int, err error) {
	st, err := x.project.stage(showOutside(call, x.inputs.Outside), x.setting)
	if err != nil {
		return 0, err
	}
	if err := x.project.lendRegistries(&st, x.setting); err != nil {
		return 0, err
	}
	if !x.setting.backend().Confines {
		maps.Copy(st.env, egress.Direct(x.project.env))
	}
	st = x.workspace.relocate(x, st)
	x.workspace.addVariables(st.env, x.request)
	maps.Copy(st.env, x.inputs.Passed)
	maps.Copy(st.env, x.secrets)
	x.member.showTemp(&st)
	for key, value := range x.inputs.Content {
		st.env[wire.ContentPrefix+strings.ToUpper(key)] = value
	}
	st.env["RUNCLERK_EXECUTION_ID"] = x.id
	if x.kind.isShell {
		st.env["PWD"] = x.shellFolder(st.dir)
		st.view.Links = x.linksToFolder()
		st.env["SHELL"] = cmp.Or(st.env["SHELL"], call.Argv[0])
	}
	st.dir = x.startFolder(st.dir)
	argv, err := st.findProgram(call.Argv, x.request)
	if err != nil {
		return 0, err
	}
	cmd := st.command(argv)
	cmd.Stdout, cmd.Stderr, cmd.Deadline = x.out[frame.Stdout], x.out[frame.Stderr], x.machine.Config.Lease
	cmd.Grace = x.kind.grace
	x.attach(&cmd)
	proxy := x.newProxy()
	if proxy != nil {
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
	x.ran, x.view = true, st.view
	return result.ExitCode, nil
}

// newProxy returns the proxy through which a process reaches the network, or nil if it gets none.
func (x *execution) newProxy() *egress.Proxy {
	backend, grants := x.setting.backend(), x.request.Grants
	// With no private loopback a port number is open on every host, so a task with no grant gets not even the proxy's.
	if !backend.Confines || !backend.PrivateLoopback && len(grants.Network) == 0 {
		return nil
	}
	return egress.New(egress.Config{
		Allow: grants.Network, PublicOnly: grants.PublicOnly, Listen: grants.Listen, Env: x.project.env, Project: x.project.place.Root,
		Registries: &x.machine.registries, Resolver: x.workspace.resolver(grants.Network), Forwards: x.forwards(),
	})
}
