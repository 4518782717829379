// Package mise offers what mise knows of a project besides running its tasks, and installs tools.
//
// It runs mise only through a [runner.Host] or its caller, so always in the sandbox. It checks no
// trust: a caller passes safe for a config that nobody has trusted.
package mise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/misefile"
)

// An asker puts questions to mise, with no network.
type asker struct {
	host runner.Host
	call runner.Call // with no arguments, and an Env of its own
	safe bool
}

func newAsker(host runner.Host, cfg *runner.Config, safe bool) (asker, error) {
	call, err := cfg.Mise(safe)
	if err != nil {
		return asker{}, err
	}
	return asker{host, withEnv(call, wire.Env{"MISE_OFFLINE": "1"}), safe}, nil
}

func withEnv(call runner.Call, env wire.Env) runner.Call {
	call.Env = maps.Clone(call.Env)
	maps.Copy(call.Env, env)
	return call
}

func withArgs(call runner.Call, args ...string) runner.Call {
	call.Argv = slices.Concat(call.Argv, args)
	return call
}

// try returns what ask does for a call. In safe mode one template that would run code fails a
// whole listing, so a second try has mise take templates for text.
func (a asker) try(call runner.Call, into any, ask func(runner.Call) ([]byte, error)) error {
	out, err := ask(call)
	if a.safe && wire.Is(err, wire.InvalidConfig) {
		call.Pins = slices.Clone(call.Pins)
		for i := range call.Pins {
			call.Pins[i].Content = misefile.Defuse(call.Pins[i].Content)
		}
		if defused, defusedErr := ask(call); defusedErr == nil {
			out, err = misefile.Restore(defused), nil
		}
	}
	if err != nil {
		return err
	}
	return decode(out, into)
}

// exec gives mise's own failures, and only those, the code InvalidConfig.
func (a asker) exec(ctx context.Context, call runner.Call) ([]byte, error) {
	out, err := a.host.Exec(ctx, call)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*runner.ExitError](err); ok {
		return nil, failure(exit.Stderr)
	}
	return out, err
}

func failure(message string) error {
	return wire.Errorf(wire.InvalidConfig, "mise failed: %.4096s", strings.TrimSpace(message))
}

// json decodes what a mise command prints.
func (a asker) json(ctx context.Context, into any, args ...string) error {
	return a.try(withArgs(a.call, args...), into, func(call runner.Call) ([]byte, error) { return a.exec(ctx, call) })
}

func decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("mise answered in a form that runclerk does not know: %w", err)
	}
	return nil
}
