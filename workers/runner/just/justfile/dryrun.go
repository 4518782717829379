package justfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// DryRunFlags make just print what a recipe would run, and run nothing. The colours mark where a command ends, since
// one may have several lines. An older just still runs shell() in a dry run, so it gets a shell that ignores its
// command.
var DryRunFlags = []string{
	"--dry-run", "--verbose", "--color", "always", "--highlight",
	"--shell", "sh", "--shell-arg", "-c", "--shell-arg", "echo " + quoting.Unknown,
}

// CommandOverrides returns flags that set the variables which depend on a command's output. They
// help where a function, such as read(), fails on what a dry run has in place of that output.
func (r *Route) CommandOverrides() (flags []string) {
	t := tracer{Route: r, scope: r.root}
	for _, name := range slices.Sorted(maps.Keys(t.Assignments)) {
		if o := t.variable(name); o.command && o.value == "" {
			flags = append(flags, "--set", name, quoting.Unknown)
		}
	}
	return flags
}

// Compare judges what two dry runs printed: one for the values' stand-ins, and one for the values.
func (r *Route) Compare(standIns, actual string) error {
	if r.callsShell {
		standIns, actual = replaceShellCalls(standIns, actual)
	}
	if !banner().MatchString(standIns) {
		return &quoting.Refusal{Cause: "just shows the recipe's commands in a form that runclerk does not know"}
	}
	return quoting.Compare(r.scripts(standIns), r.scripts(actual), r.values)
}

var shellCall = lazy.Regexp(`shell\("(?:[^"\\]|\\.)*"(?:, "(?:[^"\\]|\\.)*")*\)`)

// replaceShellCalls replaces each shell() call that the dry runs left unevaluated with a plain word. If a call occurs
// more or less often in actual, a value may contain its text, so it is left there for the comparison to see.
func replaceShellCalls(standIns, actual string) (_, _ string) {
	for _, call := range shellCall().FindAllString(standIns, -1) {
		if strings.Count(actual, call) == strings.Count(standIns, call) {
			actual = strings.ReplaceAll(actual, call, quoting.Unknown)
		}
		standIns = strings.ReplaceAll(standIns, call, quoting.Unknown)
	}
	return standIns, actual
}

const (
	bold  = "\x1b[1m"
	reset = "\x1b[0m"
)

var (
	banner    = lazy.Regexp("(?i)\x1b\\[1;36m===> running recipe `([^`]*)`...\x1b\\[0m\n")
	timestamp = lazy.Regexp(`(?m)^\[\x1b\[1m[^\x1b]*\x1b\[0m\] (?:[\w-]+\n)?`)
)

// scripts splits what a dry run printed into the recipes' scripts.
func (r *Route) scripts(printed string) (scripts []quoting.Script) {
	printed = timestamp().ReplaceAllString(printed, "")
	bodies := banner().Split(printed, -1)[1:]
	for i, name := range banner().FindAllStringSubmatch(printed, -1) {
		body, understood := strings.CutPrefix(strings.TrimSuffix(bodies[i], reset+"\n"), bold)
		script, whole := r.describe(name[1])
		if !understood {
			script, whole = quoting.Script{}, false
		}
		lines := strings.Split(body, reset+"\n"+bold)
		if whole {
			lines = []string{strings.Join(lines, "\n")}
		}
		if whole && script.Interpreter == nil {
			script.Interpreter = quoting.Shebang(lines[0])
		}
		for _, line := range lines {
			script.Text = line
			if line != "" {
				scripts = append(scripts, script)
			}
		}
	}
	return scripts
}

// describe returns what is known of the scripts under a recipe's name, and whether its lines are
// one script. An older just leaves out the module's name, and recipes that run in parallel mix
// their lines. Lines that may be from several kinds of recipe get no interpreter.
func (r *Route) describe(name string) (script quoting.Script, whole bool) {
	recipes := slices.Collect(maps.Keys(r.recipes))
	parallel := slices.ContainsFunc(recipes, func(n *node) bool { return n.Attributes.has("parallel") })
	recipes = slices.DeleteFunc(recipes, func(n *node) bool {
		if parallel {
			return !n.interpolates() && len(r.recipes[n]) == 0
		}
		return n.path != name && n.Name != name
	})
	script.Variables = map[string]string{}
	for _, n := range recipes {
		maps.Copy(script.Variables, r.recipes[n])
		if parallel && n.isScript() || n.isScript() != recipes[0].isScript() || !sameLanguage(n.interpreter(), recipes[0].interpreter()) {
			return quoting.Script{}, false
		}
		script.Interpreter, whole = n.interpreter(), n.isScript()
	}
	return script, whole
}

func (n *node) interpolates() bool {
	return slices.ContainsFunc(slices.Concat(n.Body...), func(fragment expression) bool { return !fragment.isLiteral })
}

func sameLanguage(a, b []string) bool {
	return slices.Equal(a, b) || quoting.IsShell(a) && quoting.IsShell(b)
}
