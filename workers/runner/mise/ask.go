package mise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

// An asker puts questions to mise, with no network.
type asker struct {
	host runner.Host
	call runner.Call // with no arguments, and an Env of its own
	safe bool
}

func newAsker(host runner.Host, cfg *runner.Config, safe bool) (asker, error) {
	call, err := Call(cfg, safe)
	if err != nil {
		return asker{}, err
	}
	return asker{host, call.WithEnv(offline), safe}, nil
}

// try decodes what ask returns for a call. If mise fails in safe mode, it asks again with the templates defused.
func (a asker) try(call runner.Call, into any, ask func(runner.Call) ([]byte, error)) error {
	out, err := ask(call)
	if a.safe && wire.Is(err, wire.InvalidConfig) {
		if again, againErr := ask(defused(call)); againErr == nil {
			out, err = misefile.Restore(again), nil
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
	return a.try(a.call.WithArgs(args...), into, func(call runner.Call) ([]byte, error) { return a.exec(ctx, call) })
}

func decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("mise answered in a form that runclerk does not know: %w", err)
	}
	return nil
}
