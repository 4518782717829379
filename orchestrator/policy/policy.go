package policy

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
)

// A Mode says which recipes are open to agents without a marker.
type Mode string

// The modes.
const (
	AgentOnly Mode = "agent-only"
	All       Mode = "all"
)

// ParseMode reads TASK_MCP_MODE. The empty text is the default.
func ParseMode(text string) (Mode, error) {
	switch mode := Mode(strings.ToLower(strings.TrimSpace(text))); mode {
	case "", AgentOnly:
		return AgentOnly, nil
	case All:
		return All, nil
	}
	return "", wire.Errorf(wire.InvalidConfig, "TASK_MCP_MODE is %q: set it to %q or %q", text, AgentOnly, All)
}

// A Policy is a catalog under one policy file and one mode. It does not change once made.
type Policy struct {
	File *File
	Mode Mode
	// Open holds the tasks that an agent may run. No other task may be shown to one.
	Open []*wire.Task

	catalog *wire.Catalog
	byFull  map[string]*wire.Task   // every task, by RUNNER:NAME
	byName  map[string][]*wire.Task // the open ones, by name and alias
	// unusable holds the tasks that would be open if runclerk understood them, or once an edit is reviewed.
	unusable  []unusableTask
	listed    func() []wire.ListedTask
	restraint *restraint // nil unless edits wait for a review
}

type unusableTask struct {
	task   *wire.Task
	code   wire.Code
	reason string
}

// New applies the allow-list to the tasks of a catalog and the command tasks of the file.
func New(catalog *wire.Catalog, file *File, mode Mode) *Policy {
	return newPolicy(catalog, slices.Concat(catalog.Tasks, file.commandTasks()), file, mode, nil)
}

func newPolicy(catalog *wire.Catalog, tasks []wire.Task, file *File, mode Mode, b *restraint) *Policy {
	p := &Policy{File: file, Mode: mode, catalog: catalog, restraint: b, byFull: map[string]*wire.Task{}, byName: map[string][]*wire.Task{}}
	allowed, denied := globs(file.Allow), map[*wire.Task]bool{}
	deny := globs(file.Deny)
	for i := range tasks {
		t := &tasks[i]
		p.byFull[FullName(t)] = t
		denied[t] = slices.ContainsFunc(namesOf(t), deny)
	}
	for i := range tasks {
		t := &tasks[i]
		open := slices.ContainsFunc(namesOf(t), allowed)
		switch t.Exposure {
		case wire.Marked:
			open = true
		case wire.Open:
			open = open || file.Allow == nil
		case wire.Unmarked:
			open = open || mode == All
		default:
			open = false
		}
		if !open || denied[t] || slices.ContainsFunc(p.dependencies(t), func(dep *wire.Task) bool { return denied[dep] }) {
			continue
		}
		if reason := p.whyUnusable(t); reason != "" {
			p.unusable = append(p.unusable, unusableTask{t, wire.InvalidConfig, reason})
			continue
		}
		if b != nil && !slices.Contains(b.trusted.byName[t.Name], t) {
			p.unusable = append(p.unusable, unusableTask{t, wire.Untrusted, "the trusted " + wire.PolicyFile + " does not open it, so it waits for a person to run `runclerk trust`"})
			continue
		}
		p.Open = append(p.Open, t)
		for _, name := range sortedSet(append([]string{t.Name}, t.Aliases...)) {
			p.byName[name] = append(p.byName[name], t)
		}
	}
	p.listed = sync.OnceValue(func() []wire.ListedTask {
		listed := make([]wire.ListedTask, len(p.Open))
		for i, t := range p.Open {
			listed[i] = p.listedTask(t)
		}
		return listed
	})
	return p
}

// Closed returns how many of the project's tasks no agent may run.
func (p *Policy) Closed() int { return len(p.byFull) - len(p.Open) }

func (p *Policy) whyUnusable(t *wire.Task) string {
	if t.Closed != "" {
		return t.Closed
	}
	for _, dep := range p.dependencies(t) {
		if dep.Closed != "" {
			return fmt.Sprintf("it depends on %s, which is closed: %s", dep.Name, dep.Closed)
		}
	}
	return ""
}

// FullName returns the name that picks a task whatever the other runners define.
func FullName(t *wire.Task) string { return t.Runner + ":" + t.Name }

// namesOf returns every name that runclerk.toml may know a task by, the most exact first.
func namesOf(t *wire.Task) []string {
	names := []string{FullName(t), t.Name}
	for _, alias := range t.Aliases {
		names = append(names, t.Runner+":"+alias, alias)
	}
	return names
}

// globs returns a test for names. In a pattern, * stands for any text.
func globs(patterns []string) func(string) bool {
	if len(patterns) == 0 {
		return func(string) bool { return false }
	}
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), `\*`, ".*")
	}
	return regexp.MustCompile(`^(?s:` + strings.Join(quoted, "|") + `)$`).MatchString
}

func (p *Policy) dependencies(t *wire.Task) (deps []*wire.Task) {
	for _, name := range t.Depends {
		if dep := p.byFull[t.Runner+":"+name]; dep != nil {
			deps = append(deps, dep)
		}
	}
	return deps
}

// named returns the open tasks that a name or alias could mean. Within one runner a name beats
// another task's alias.
func (p *Policy) named(name string) []*wire.Task {
	all := p.byName[name]
	return slices.DeleteFunc(slices.Clone(all), func(t *wire.Task) bool {
		return t.Name != name && slices.ContainsFunc(all, func(o *wire.Task) bool { return o.Runner == t.Runner && o.Name == name })
	})
}

// Find returns the open task that a caller means. A task that is not allowed gets the same error
// as one that does not exist, so that the error shows nothing of it.
func (p *Policy) Find(name string) (*wire.Task, error) {
	runner, bare, _ := strings.Cut(name, ":")
	found := slices.DeleteFunc(p.named(bare), func(t *wire.Task) bool { return t.Runner != runner })
	if len(found) == 0 {
		found = p.named(name)
	}
	if len(found) == 0 {
		found = slices.DeleteFunc(slices.Clone(p.Open), func(t *wire.Task) bool { return !isModuleOf(t, name) })
	}
	switch len(found) {
	case 0:
		return nil, p.unknown(name)
	case 1:
		return found[0], nil
	}
	return nil, wire.Errorf(wire.AmbiguousTask, "%q is the name of more than one task: ask for %s or %s", name, FullName(found[0]), FullName(found[1]))
}

// isModuleOf reports whether the name is that of the module whose default task t is.
func isModuleOf(t *wire.Task, name string) bool {
	return slices.Contains(t.DefaultOf, name) || slices.Contains(t.DefaultOf, strings.TrimPrefix(name, t.Runner+":"))
}

// FindWithWords is [Policy.Find] for a name that is followed by arguments. just reads the word after a module's name
// as one of its recipes, so that word must not become an argument of the module's default recipe.
func (p *Policy) FindWithWords(name string, words []string) (*wire.Task, error) {
	t, err := p.Find(name)
	if err == nil && len(words) > 0 && isModuleOf(t, name) {
		return nil, wire.Errorf(wire.UnknownTask, "%q is a module: to pass arguments, name the task in full, as in %s", name, t.Name)
	}
	return t, err
}

func (p *Policy) unknown(name string) error {
	const shown = 100
	for _, u := range p.unusable {
		if slices.Contains(namesOf(u.task), name) || isModuleOf(u.task, name) {
			return wire.Errorf(u.code, "%s is closed: %s", u.task.Name, u.reason)
		}
	}
	message := fmt.Sprintf("no task named %.*q is open to agents here", shown, name)
	for _, runner := range p.catalog.Runners {
		if runner.Problem != nil {
			return wire.Errorf(runner.Problem.Code, "%s, and %s's tasks cannot be listed: %s", message, runner.Name, runner.Problem.Message)
		}
	}
	if len(p.Open) > 0 {
		message += fmt.Sprintf("; the nearest is %q", nearest(name, slices.Sorted(maps.Keys(p.byName))))
	}
	return wire.Errorf(wire.UnknownTask, "%s. `list` shows the open ones. A person opens a recipe by marking it "+
		"[group('allow-agent')], or a task by naming it under allow in %s", message, wire.PolicyFile)
}

// ListedTasks returns the open tasks as callers see them, in the same order. The caller must not change them.
func (p *Policy) ListedTasks() []wire.ListedTask { return p.listed() }

func (p *Policy) listedTask(t *wire.Task) wire.ListedTask {
	terms := p.Terms(t)
	r := wire.ListedTask{
		Name: t.Name, Description: t.Description, Runner: t.Runner, Aliases: t.Aliases,
		Parameters: []wire.Input{}, Groups: append([]string{}, t.Groups...), Approval: terms.Approval != "",
		NeedsReview: terms.NeedsReview != "",
	}
	if found, _ := p.Find(t.Name); found != t {
		r.Name = FullName(t)
	}
	for _, param := range t.Parameters {
		input := wire.Input{
			Name: param.Name, Help: param.Help, Required: param.Required, Variadic: param.Variadic,
			Default: param.Default, Choices: param.Choices, Switch: param.Switch,
		}
		if param.Long != "" {
			input.Flag = "--" + param.Long
		} else if param.Short != "" {
			input.Flag = "-" + param.Short
		}
		r.Parameters = append(r.Parameters, input)
	}
	return r
}

// Problems lists the reasons why a runner cannot list its tasks, or an allowed task cannot run.
func (p *Policy) Problems() (problems []string) {
	for _, runner := range p.catalog.Runners {
		if runner.Problem != nil {
			problems = append(problems, runner.Problem.Message)
		}
		problems = append(problems, runner.Warnings...)
	}
	byReason := map[string][]string{}
	for _, u := range p.unusable {
		byReason[u.reason] = append(byReason[u.reason], u.task.Name)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		problems = append(problems, fmt.Sprintf("closed (%s): %s", wire.SomeNames(byReason[reason]), reason))
	}
	return problems
}

// Strays returns a warning for each name in runclerk.toml that matches no task: a misspelt
// [tasks.NAME] or deny entry would otherwise protect nothing, silently.
func (p *Policy) Strays() (warnings []string) {
	var names []string
	for _, t := range p.byFull {
		names = append(names, namesOf(t)...)
	}
	for _, pattern := range slices.Concat(p.File.Allow, p.File.Deny) {
		if !slices.ContainsFunc(names, globs([]string{pattern})) {
			warnings = append(warnings, fmt.Sprintf("%s: %q under allow or deny matches no task", wire.PolicyFile, pattern))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.File.Tasks)) {
		if !slices.Contains(names, name) {
			warnings = append(warnings, fmt.Sprintf("%s: [tasks.%s] names no task", wire.PolicyFile, name))
		}
	}
	return warnings
}

// RunnerVersion returns the version of the runner that has a task.
func (p *Policy) RunnerVersion(name string) (version string) {
	for _, runner := range p.catalog.Runners {
		if runner.Name == name {
			version = cmp.Or(version, runner.Version)
		}
	}
	return version
}
