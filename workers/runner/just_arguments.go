package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/justfile"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// checkRecipe returns a [*quoting.Refusal] unless the trial's values stay text in its recipe.
func checkRecipe(ctx context.Context, t *trial, listed *justfile.Listing) error {
	route := listed.Route(t.task.Name, t.values)
	if err := route.Check(); err != nil || !route.Pastes && !route.MayPasteContent() {
		return err
	}
	flags := justfile.DryRunFlags
	dryRun := func(in Inputs) (string, error) {
		call, err := t.call(in, 1, flags...)
		if err != nil {
			return "", err
		}
		return t.dryRun(ctx, call)
	}
	standIns, err := dryRun(t.standIns)
	if _, failed := errors.AsType[*quoting.Refusal](err); failed {
		flags = slices.Concat(flags, route.CommandOverrides())
		standIns, err = dryRun(t.standIns)
	}
	if _, failed := errors.AsType[*quoting.Refusal](err); failed && !route.Pastes {
		return nil // No template reads the content, and the dry run fails whatever that holds.
	} else if err != nil {
		return err
	}
	actual, err := dryRun(t.given)
	if err != nil {
		return err
	}
	return route.Compare(t.plainly(standIns), actual)
}

func justAdvice(p wire.Parameter) string {
	if p.Variadic {
		return fmt.Sprintf(`give the recipe [positional-arguments] and use "$@" in place of {{%s}}.`, p.Name)
	}
	return fmt.Sprintf(`declare the parameter as $%[1]s and use only "$%[1]s" in the recipe's commands, or else only {{quote(%[1]s)}} as a word of a shell command.`, p.Name)
}
