package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A Call is one run of a runner program.
type Call struct {
	Argv   []string // Argv[0] is absolute
	Env    wire.Env // added to the base environment, and replacing what that has
	Mounts []sandbox.Mount
	Pins   []sandbox.Pin
	// ConfigOnly leaves the project folder unmounted, so that only Pins show in it. At a sandbox
	// level that cannot pin, the host ignores it.
	ConfigOnly bool
}

// With returns the call with another command line and more variables. Appending to the result's
// lists, or changing its variables, leaves the original as it is.
func (c Call) With(argv []string, env wire.Env) Call {
	merged := make(wire.Env, len(c.Env)+len(env))
	maps.Copy(merged, c.Env)
	maps.Copy(merged, env)
	return Call{Argv: argv, Env: merged, Mounts: slices.Clip(c.Mounts), Pins: slices.Clip(c.Pins), ConfigOnly: c.ConfigOnly}
}

// WithEnv is [Call.With] for the same command line.
func (c Call) WithEnv(env wire.Env) Call { return c.With(c.Argv, env) }

// WithArgs is [Call.With] for more words at the end of the command line.
func (c Call) WithArgs(args ...string) Call { return c.With(slices.Concat(c.Argv, args), nil) }

// A Host is where a project's runners run.
type Host struct {
	Root    string   // the project's folder: absolute and free of symlinks
	Env     wire.Env // the caller's forwarded variables
	Scratch string   // a folder of the worker's, per project, that only runners write or mount
	// TaskRoot is where tasks see Root, if that is another path.
	TaskRoot string
	// Exec runs a call in the sandbox, in Root, with the project read-only, no network, a private
	// HOME at the real home's path, the caller's PATH folders and toolchains read-only, and a base
	// environment of only PATH, HOME, USER, LANG, TZ, TMPDIR and toolchain variables.
	// A non-zero exit is an [*ExitError].
	Exec func(context.Context, Call) (stdout []byte, err error)
}

// An ExitError reports that a runner program ran and failed.
type ExitError struct {
	Code   int
	Stderr string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit code %d: %s", e.Code, e.Stderr) }

// A HostError is a failure to run a program at all, which is no fault of the project's.
type HostError struct{ error }

// Ask runs a call with Exec. Its error is an [*ExitError] or a [HostError].
func (h Host) Ask(ctx context.Context, call Call) ([]byte, error) {
	out, err := h.Exec(ctx, call)
	if _, exited := errors.AsType[*ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
		return nil, HostError{cmp.Or(ctx.Err(), err)}
	}
	return out, err
}
