package just

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/just/justfile"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// check returns a [*quoting.Refusal] unless the trial's values stay text in its recipe.
func (j *just) check(ctx context.Context, t *runner.Trial, listed *justfile.Listing) error {
	route := listed.Route(t.Task.Name, t.Values, nil)
	if err := route.Check(); err != nil {
		return err
	}
	echoes, err := j.findEchoes(ctx, t, route.Unseen)
	if len(echoes) > 0 {
		route = listed.Route(t.Task.Name, t.Values, echoes)
		err = route.Check()
	}
	commanded := dotenvCommandWords(listed)
	expands := route.Interpolates() && j.expandsContent(t, commanded)
	switch {
	case err != nil || !route.Pastes && !expands:
		return err
	case expands && commanded != "":
		return &quoting.Refusal{Name: t.Values[len(t.Values)-1].Name, Cause: "it may reach a template through dotenv-command, which a dry run leaves out"}
	}
	standIns, actual, err := dryRunTask(ctx, t, route)
	settled := err == nil && !route.Varies()
	if err == nil {
		err = route.Compare(standIns, actual)
	}
	if _, refused := errors.AsType[*quoting.Refusal](err); refused && !settled && !expands && route.Quoted() {
		return nil
	}
	return err
}

func dryRunTask(ctx context.Context, t *runner.Trial, route *justfile.Route) (standIns, actual string, err error) {
	flags := justfile.DryRunFlags
	dryRun := func(in runner.Inputs) (string, error) {
		call, err := t.Call(in, 1, flags...)
		if err != nil {
			return "", err
		}
		return t.DryRun(ctx, call)
	}
	standIns, err = dryRun(t.StandIns)
	if _, failed := errors.AsType[*quoting.Refusal](err); failed {
		flags = slices.Concat(flags, route.CommandOverrides())
		standIns, err = dryRun(t.StandIns)
	}
	if err == nil {
		actual, err = dryRun(t.Given)
	}
	return t.Plainly(standIns), actual, err
}

var expandedString = lazy.Regexp(`\bx["']`)

// expandsContent reports whether content could reach a template in a way that the dump does not
// show: through an x'...' string, a dotenv file or the words of a dotenv-command.
func (j *just) expandsContent(t *runner.Trial, commanded string) bool {
	if len(quoting.ContentVariables(t.Values)) == 0 {
		return false
	}
	for _, f := range j.project.Files {
		if bytes.Contains(f.Content, []byte(wire.ContentPrefix)) && (f.Dotenv || j.isSource(f) && expandedString().Match(f.Content)) {
			return true
		}
	}
	return strings.Contains(commanded, wire.ContentPrefix)
}

func dotenvCommandWords(listed *justfile.Listing) (words string) {
	for _, dotenv := range listed.Dotenv {
		words += strings.Join(dotenv.Mentioned, " ")
	}
	return words
}

// findEchoes runs the commands that a dry run leaves out, to see which ones print a value. A command does if its output
// has different special characters for the values than for their stand-ins. The result maps each such command to the
// name of a value.
func (j *just) findEchoes(ctx context.Context, t *runner.Trial, commands map[string]justfile.Command) (map[string]string, error) {
	// A command that needs the network, or to write, fails here and may well work in the task.
	const script = `cd "./$0" && "$@" 3>&2 2>/dev/null >&3; exit 0`
	echoes := map[string]string{}
	for text, command := range commands {
		values := slices.DeleteFunc(slices.Clone(t.Values), func(v quoting.Value) bool {
			return !slices.Contains(slices.Collect(maps.Values(command.Variables)), v.Name)
		})
		specials := func(spell func(string) string) (string, error) {
			env := maps.Clone(t.Given.Env)
			for variable, name := range command.Variables {
				i := slices.IndexFunc(values, func(v quoting.Value) bool { return v.Name == name })
				env[variable] = spell(values[i].Text)
			}
			printed, err := t.Probe(ctx, slices.Concat([]string{"/bin/sh", "-c", script, j.project.Name(command.Dir)}, command.Argv), env)
			return strings.Join(strings.FieldsFunc(strings.TrimSuffix(printed, "\n"), func(r rune) bool { return !wire.IsSpecial(r) }), ""), err
		}
		actual, err := specials(func(text string) string { return text })
		harmless := ""
		if err == nil && actual != "" {
			harmless, err = specials(quoting.StandIn)
		}
		if err != nil {
			return nil, err
		}
		if actual != harmless {
			echoes[text] = values[0].Name
		}
	}
	return echoes, nil
}

func advice(p wire.Parameter) string {
	if p.Variadic {
		return fmt.Sprintf(`give the recipe [positional-arguments] and use "$@" in place of {{%s}}.`, p.Name)
	}
	return fmt.Sprintf(`declare the parameter as $%[1]s and use only "$%[1]s" in the recipe's commands, or else only {{quote(%[1]s)}} as a word of a shell command.`, p.Name)
}
