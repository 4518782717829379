package mise

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// checkTask returns a [*quoting.Refusal] unless the trial's values stay text in its mise task.
func checkTask(ctx context.Context, t *runner.Trial, listed *misefile.Listing) error {
	route := listed.Route(t.Task.Name, t.Values)
	if !route.Templated && !route.Appends {
		return quoting.Follow(t.Values, route.Outline()...)
	}
	standIns, err := dryRunTask(ctx, t, t.StandIns, listed.ExecShell(nil))
	if _, failed := errors.AsType[*quoting.Refusal](err); failed && route.Quoted() {
		return nil // The config may need the network, or to write.
	} else if err != nil {
		return err
	}
	commands := route.Commands(standIns)
	if err := quoting.Follow(t.Values, commands...); err != nil {
		return err
	}
	if err := checkTemplates(ctx, t, listed.ExecShell(commands)); err != nil {
		return err
	}
	actual, err := dryRunTask(ctx, t, t.Given, listed.ExecShell(commands))
	if err != nil {
		return err
	}
	return route.Compare(standIns, actual)
}

// checkTemplates refuses a value that contains a template, if mise would render it, as it does in a dependency's env.
// Such a template could be harmless in a dry run and not in the task. So we pass a broken template instead, and see
// whether mise fails.
func checkTemplates(ctx context.Context, t *runner.Trial, execShell string) error {
	i := slices.IndexFunc(t.Values, func(v quoting.Value) bool { return misefile.HasTemplate([]byte(v.Text)) })
	if i < 0 {
		return nil
	}
	spoil := func(standIn, given string) string {
		if standIn != given && misefile.HasTemplate([]byte(given)) {
			return standIn + "{{"
		}
		return standIn
	}
	broken := runner.Inputs{Env: wire.Env{}}
	for at, word := range t.StandIns.Args {
		broken.Args = append(broken.Args, spoil(word, t.Given.Args[at]))
	}
	for name, value := range t.StandIns.Env {
		broken.Env[name] = spoil(value, t.Given.Env[name])
	}
	_, err := dryRunTask(ctx, t, broken, execShell)
	if _, failed := errors.AsType[*quoting.Refusal](err); failed {
		return &quoting.Refusal{Name: t.Values[i].Name, Cause: "mise would read it as a template", Characters: "{"}
	}
	return err
}

func dryRunTask(ctx context.Context, t *runner.Trial, in runner.Inputs, execShell string) (string, error) {
	call, err := t.Call(in, 2, misefile.DryRunFlags...)
	if err != nil {
		return "", err
	}
	call = call.WithEnv(misefile.DryRunSettings).WithEnv(wire.Env{
		"MISE_UNIX_DEFAULT_INLINE_SHELL_ARGS": execShell,
		// The dry run must leave the task no state: neither a cached exec(), nor a record that its sources are built.
		"MISE_CACHE_DIR": "/dev/null/cache",
		"MISE_STATE_DIR": filepath.Join(call.Env["MISE_STATE_DIR"], "dry-run"),
	})
	call.Pins = slices.Clone(call.Pins)
	for i, pin := range call.Pins {
		if strings.HasSuffix(pin.Path, ".toml") {
			call.Pins[i].Content = misefile.Reveal(pin.Content)
		}
	}
	return t.DryRun(ctx, call)
}

func advice(p wire.Parameter) string {
	if p.Name == wire.ExtraName {
		return `start the task's script with #!/bin/sh and use "$@" in it.`
	}
	if p.Variadic {
		return fmt.Sprintf(`write eval "set -- $%s" on a line of the task's own script, and use only "$@".`, misefile.Variable(p))
	}
	return fmt.Sprintf(`declare it in the task's usage and use only "$%s", in the task's own script.`, misefile.Variable(p))
}
