package machine

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// The limits on the dry runs for one execution.
const (
	dryRunTimeout = time.Minute
	maxDryRunSize = 16 << 20
)

// CheckArguments returns an [wire.UnsafeArgument] error unless a task's arguments and content would stay text.
func (m *Machine) CheckArguments(ctx context.Context, ask wire.CheckArguments) (wire.None, error) {
	return withWorkspace(ctx, m, &ask.Inputs.Source, func(ws Workspace) (wire.None, error) {
		p, config, err := m.trustedConfig(ctx, ws, ask.Inputs.Source, ask.Requested.Config)
		if err != nil {
			return wire.None{}, err
		}
		if ask.Requested.Approval != nil {
			return wire.None{}, p.checkUnapproved(ctx, ws, config, *ask.Requested, ask.Inputs)
		}
		return wire.None{}, p.checkArguments(ctx, ws, config, ask.Requested, ask.Inputs)
	})
}

// checkUnapproved withholds the grants and the variables that a person has yet to approve, since a
// dry run can start the project's code. If it fails without them, the check as the task starts decides.
func (p *project) checkUnapproved(ctx context.Context, ws Workspace, config *runner.Config, req events.Requested, inputs wire.Inputs) error {
	req.Grants, inputs.Passed = events.Grants{Secrets: req.Grants.Secrets}, nil
	err := p.checkArguments(ctx, ws, config, &req, inputs)
	if _, failed := errors.AsType[runner.DryRunError](err); failed {
		return nil
	}
	return err
}

// checkArguments gives the runner what the task would get, but for the values of its secrets, its
// network and its right to write. It starts no process if every value is plain.
func (p *project) checkArguments(ctx context.Context, ws Workspace, config *runner.Config, req *events.Requested, inputs wire.Inputs) error {
	if !kindOf(req.Kind).usesRunner || req.Runner == wire.CommandRunner || wire.AllPlain(req.Args, inputs.Content) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	env := wire.Env{"RUNCLERK_EXECUTION_ID": "none"}
	ws.addVariables(env, req)
	maps.Copy(env, inputs.Passed)
	for _, name := range req.Grants.Secrets {
		env[name] = "secret"
	}
	grants := events.Grants{Limits: askLimits}
	if ws.allows(req.Grants) {
		grants.Read, grants.Beneath = slices.Concat(req.Grants.Read, req.Grants.Write), req.Grants.Beneath
	}
	in := runner.Inputs{Args: req.Args, Content: inputs.Content, Env: env}
	return config.CheckArguments(ctx, req.Runner, req.Task, in, func(ctx context.Context, call runner.Call) (string, error) {
		return p.dryRun(ctx, call, grants)
	})
}

func (p *project) dryRun(ctx context.Context, call runner.Call, grants events.Grants) (string, error) {
	st, err := p.stage(call, setting{level: p.machine.Config.Level, grants: grants})
	if err != nil {
		return "", err
	}
	stderr := &bounded{room: maxDryRunSize}
	cmd := st.command(call.Argv)
	cmd.Stdout, cmd.Stderr = io.Discard, stderr
	result, err := p.runSandboxed(ctx, st.view, cmd)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", wire.Errorf(wire.UnsafeArgument, "the runner took over %s to show the task's commands, so only plain values can be given: make its templates faster", dryRunTimeout)
	case err != nil:
		return "", err
	case stderr.buf.Len() == maxDryRunSize:
		return "", wire.Errorf(wire.LimitExceeded, "with these values the task's commands are over the limit of %d MiB: pass them in a file", maxDryRunSize>>20)
	case result.ExitCode != 0:
		return "", &runner.ExitError{Code: result.ExitCode, Stderr: stderr.buf.String()}
	}
	return stderr.buf.String(), nil
}
