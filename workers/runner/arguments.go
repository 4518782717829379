package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// Inputs is what one execution of a task is given.
type Inputs struct {
	Args    []string // in the form in which they follow the task's Argv
	Content map[string]string
	Env     wire.Env // its other variables
}

// A DryRunner runs a call as [Host.Exec] does, and returns what it printed on stderr.
type DryRunner func(context.Context, Call) (stderr string, err error)

// A DryRunError is a refusal whose only cause is that the runner failed to show the task's scripts.
type DryRunError struct{ error }

func (e DryRunError) Unwrap() error { return e.error }

// A Trial is the check of one execution's inputs. A runner has its program print the task's scripts
// for the given inputs and for harmless stand-ins, and compares the two.
type Trial struct {
	Task wire.Task
	// Values holds the arguments and content that are not plain text. There is at least one.
	Values []quoting.Value
	// StandIns is Given with a harmless text in place of each of the Values.
	StandIns, Given Inputs

	// spellings holds pairs for [Trial.Plainly]: a stand-in that had to keep its spaces, then its plain form.
	spellings []string
	config    *Config
	dryRunner DryRunner
	failure   *quoting.Refusal // of the last dry run that failed
}

// CheckArguments returns an [wire.UnsafeArgument] error unless every argument and all content
// would stay text in the named task. Where the runner may paste one into a script, it asks the
// runner for the scripts. That evaluates templates, so the config must be trusted.
func (c *Config) CheckArguments(ctx context.Context, runner, task string, in Inputs, dryRunner DryRunner) error {
	for _, r := range c.reports {
		i := slices.IndexFunc(r.listing.Tasks, func(t wire.Task) bool { return t.Name == task })
		if r.Name != runner || i < 0 {
			continue
		}
		t := newTrial(r.listing.Tasks[i], in)
		if len(t.Values) == 0 {
			return nil
		}
		t.config, t.dryRunner = c, dryRunner
		err := r.listing.Check(ctx, t)
		refusal, refused := errors.AsType[*quoting.Refusal](err)
		switch {
		case !refused:
			return err
		case refusal == t.failure:
			return DryRunError{t.explain(refusal, r.listing.Advice)}
		}
		return t.explain(refusal, r.listing.Advice)
	}
	return wire.Errorf(wire.UnknownTask, "%s no longer lists the task %s: ask again", runner, task)
}

func newTrial(task wire.Task, in Inputs) *Trial {
	t := &Trial{Task: task, StandIns: Inputs{Env: wire.Env{}}, Given: Inputs{Env: wire.Env{}}}
	maps.Copy(t.StandIns.Env, in.Env)
	maps.Copy(t.Given.Env, in.Env)
	// add returns a value's stand-in, and the value with each ESC replaced by another control character. Colour codes
	// mark the end of a printed script, so a value must not be able to fake one.
	add := func(v quoting.Value, p wire.Parameter) (standIn, given string) {
		// A default or a choice is the config's own text.
		if wire.IsPlain(v.Text) || p.Default != nil && *p.Default == v.Text || slices.Contains(p.Choices, v.Text) {
			return v.Text, v.Text
		}
		v.Text = strings.ReplaceAll(v.Text, "\x1b", "\x1a")
		t.Values = append(t.Values, v)
		return t.standIn(v.Text, p.Pattern), v.Text
	}
	for _, a := range bind(task, in.Args) {
		standIn, given := add(quoting.Value{Name: a.Name, Text: a.value}, a.Parameter)
		t.StandIns.Args, t.Given.Args = append(t.StandIns.Args, a.prefix+standIn), append(t.Given.Args, a.prefix+given)
	}
	for _, key := range slices.Sorted(maps.Keys(in.Content)) {
		name := wire.ContentPrefix + strings.ToUpper(key)
		t.StandIns.Env[name], t.Given.Env[name] = add(quoting.Value{Name: name, Content: true, Text: in.Content[key]}, wire.Parameter{})
	}
	return t
}

// standIn returns a harmless text that the parameter's pattern accepts, if there is one.
func (t *Trial) standIn(value, pattern string) string {
	plain := quoting.StandIn(value)
	accepted, err := regexp.Compile(`^(?:` + cmp.Or(pattern, ".*") + `)$`)
	if err != nil || accepted.MatchString(plain) {
		return plain
	}
	for _, filler := range "qQ0" {
		spaced := strings.Map(func(r rune) rune {
			if r != ' ' && wire.IsSpecial(r) {
				return filler
			}
			return r
		}, value)
		if accepted.MatchString(spaced) {
			t.spellings = append(t.spellings, spaced, plain)
			return spaced
		}
	}
	return plain
}

// An argument is one word of a command line, with the parameter that it is for.
type argument struct {
	wire.Parameter
	prefix, value string // "--name=" and the rest
}

// bind parses the words that the policy produced: the options, then the positional ones.
func bind(task wire.Task, words []string) (arguments []argument) {
	positional := slices.DeleteFunc(slices.Clone(task.Parameters), func(p wire.Parameter) bool { return p.Long+p.Short != "" })
	options, previous := task.EndOptions, ""
	for _, word := range words {
		a := argument{Parameter: wire.Parameter{Name: wire.ExtraName, Variadic: true}, value: word}
		name, value, _ := strings.Cut(word, "=")
		long := slices.IndexFunc(task.Parameters, func(p wire.Parameter) bool { return p.Long != "" && name == "--"+p.Long })
		short := slices.IndexFunc(task.Parameters, func(p wire.Parameter) bool { return !p.Switch && p.Short != "" && previous == "-"+p.Short })
		switch {
		case options && short >= 0:
			a.Parameter = task.Parameters[short]
		case options && long >= 0:
			a = argument{task.Parameters[long], strings.TrimSuffix(word, value), value}
		case options && strings.HasPrefix(word, "-"):
			a, options = argument{prefix: word}, word != "--"
		case len(positional) > 0:
			a.Parameter = positional[0]
			if !a.Variadic {
				positional = positional[1:]
			}
		}
		arguments, previous = append(arguments, a), word
	}
	return arguments
}

// Call returns the task's own call with the inputs, and with more flags before the one at the index.
func (t *Trial) Call(in Inputs, index int, flags ...string) (Call, error) {
	call, err := t.config.Command(slices.Concat(t.Task.Argv[:index], flags, t.Task.Argv[index:], in.Args))
	return call.WithEnv(in.Env), err
}

var (
	colour    = lazy.Regexp(`\x1b\[[\d;]*m`)
	errorLine = lazy.Regexp(`(?m)^(?:error:|.*\bERROR\b).*`)
)

// DryRun returns what the call printed. If the runner fails, the values are refused.
func (t *Trial) DryRun(ctx context.Context, call Call) (string, error) {
	printed, err := t.dryRunner(ctx, call)
	if exit, failed := errors.AsType[*ExitError](err); failed {
		// The rest of the output is scripts, which may hold the values of variables.
		lines := errorLine().FindAllString(colour().ReplaceAllString(exit.Stderr, ""), 2)
		cause := fmt.Sprintf("%s cannot show the task's commands beforehand (%.300s)", t.Task.Argv[0], cmp.Or(strings.Join(lines, "; "), fmt.Sprint("exit code ", exit.Code)))
		t.failure = &quoting.Refusal{Cause: cause}
		return "", t.failure
	}
	return printed, err
}

// Probe runs another program with the task's files in sight, and returns what it printed on stderr.
func (t *Trial) Probe(ctx context.Context, argv []string, env wire.Env) (string, error) {
	return t.dryRunner(ctx, t.config.whole.With(argv, env))
}

// Plainly takes a dry run's output for the stand-ins, and replaces each one that kept its spaces with its plain form.
func (t *Trial) Plainly(printed string) string {
	return strings.NewReplacer(t.spellings...).Replace(printed)
}

// explain turns a refusal into an error for the caller. advice returns the change to the task that would admit any
// argument.
func (t *Trial) explain(refusal *quoting.Refusal, advice func(wire.Parameter) string) error {
	atFault := func(r rune) bool {
		return strings.ContainsRune(refusal.Characters, r) || refusal.Characters == "" && wire.IsSpecial(r)
	}
	value := t.Values[max(0, slices.IndexFunc(t.Values, func(v quoting.Value) bool { return v.Name == refusal.Name && strings.ContainsFunc(v.Text, atFault) }))]
	at := strings.IndexFunc(value.Text, atFault)
	if at < 0 {
		at = strings.IndexFunc(value.Text, wire.IsSpecial)
	}
	parameter := wire.Parameter{Name: value.Name}
	if i := slices.IndexFunc(t.Task.Parameters, func(p wire.Parameter) bool { return p.Name == value.Name }); i >= 0 {
		parameter = t.Task.Parameters[i]
	}
	subject, next := value.Name, "To admit any text, "+advice(parameter)
	if value.Content {
		subject = "the content " + strings.TrimPrefix(value.Name, wire.ContentPrefix)
		next = `To admit any text, have the task's commands read "$` + value.Name + `", and no template.`
	}
	switch {
	case refusal.Arrives && refusal.Characters != "":
		next = "No quoting helps there, so it takes no substitution such as $(...), ${...} or backquotes."
	case refusal.Arrives, refusal.Executes:
		next = "No quoting helps there, so it takes only letters, digits and _ . / : = @ + , -"
	}
	return wire.Errorf(wire.UnsafeArgument, "task %s: %s holds %q, which the task could run as code: %s.\n%s",
		t.Task.Name, subject, []rune(value.Text[at:])[0], refusal.Cause, next)
}
