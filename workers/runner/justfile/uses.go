package justfile

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// judge returns what the recipe, with its dependencies, does with each of its parameters.
func (n *node) judge() quoting.Uses {
	if n.uses != nil {
		return n.uses
	}
	// Until it is judged, a recipe that seems to depend on itself gets the strictest answer.
	n.uses = quoting.Uses{}
	for _, p := range n.Parameters {
		n.uses.Add(quoting.Use{Strict: true}, p.Name)
	}
	j := judgement{node: n, found: quoting.Uses{}, variables: n.variables()}
	j.body()
	j.dependencies()
	for _, a := range n.Attributes {
		if a.name != "arg" {
			j.commands(a.value)
			j.found.Add(quoting.Use{Strict: true}, n.mentioned(a.value)...)
		}
	}
	// A default may use the parameters before it, so the last is settled first.
	for _, p := range slices.Backward(n.Parameters) {
		for _, e := range []*expression{p.Default, p.Value} {
			if e != nil {
				j.pass(*e, j.found[p.Name])
			}
		}
	}
	n.uses = j.found
	return n.uses
}

// variables returns the shell variables that carry the recipe's parameters.
func (n *node) variables() map[string][]string {
	variables := map[string][]string{}
	for _, p := range n.Parameters {
		if p.Export || n.Settings.Export {
			variables[p.Name] = []string{p.Name}
		}
		if n.Settings.PositionalArguments || n.Attributes.has("positional-arguments") {
			variables[quoting.Positional] = append(variables[quoting.Positional], p.Name)
		}
	}
	return variables
}

// mentioned returns the parameters that an expression names.
func (n *node) mentioned(e expression) []string {
	var names []string
	e.walk(func(inner expression) {
		if n.isParameter(inner) {
			names = append(names, inner.operand())
		}
	})
	return names
}

func (n *node) isParameter(e expression) bool {
	return e.operator() == "variable" && slices.ContainsFunc(n.Parameters, func(p parameter) bool { return p.Name == e.operand() })
}

// carried returns the parameters whose text can be in an expression's value: those that it only
// compares are not.
func (n *node) carried(e expression) []string {
	if n.isParameter(e) {
		return []string{e.operand()}
	}
	var names []string
	for i, inner := range e.list {
		if i != 1 || e.operator() != "if" {
			names = append(names, n.carried(inner)...)
		}
	}
	return names
}

func (s *scope) shell() []string {
	if s.Settings.Shell != nil {
		return s.Settings.Shell.words()
	}
	return []string{"sh"}
}

// A judgement gathers the uses of one recipe's parameters.
type judgement struct {
	*node
	found     quoting.Uses
	variables map[string][]string
}

func (j *judgement) body() {
	if len(j.Parameters) == 0 || len(j.Body) == 0 {
		return
	}
	if !j.Attributes.has("shell") && (j.Shebang || j.Settings.DefaultScript) {
		script := quoting.Script{Variables: j.variables}
		for _, line := range j.Body {
			j.line(&script, line)
			script.Text("\n")
		}
		script.Judge(j.scriptInterpreter(), j.found)
		return
	}
	for lines := j.Body; len(lines) > 0; {
		if len(lines[0]) > 0 && j.Settings.IgnoreComments && strings.HasPrefix(lines[0][0].literal, "#") {
			lines = lines[1:]
			continue
		}
		script := quoting.Script{Variables: j.variables}
		for cutset, continued := "@-?", true; continued && len(lines) > 0; cutset, lines = " \t", lines[1:] {
			line := slices.Clone(lines[0])
			if continued = false; len(line) > 0 {
				line[0].literal = strings.TrimLeft(line[0].literal, cutset)
				last := &line[len(line)-1]
				last.literal, continued = strings.CutSuffix(last.literal, `\`)
			}
			j.line(&script, line)
		}
		script.Judge(j.shell(), j.found)
	}
}

func (j *judgement) scriptInterpreter() []string {
	for _, a := range j.Attributes {
		var named *interpreter
		if a.name == "script" && json.Unmarshal(a.raw, &named) == nil && named != nil {
			return named.words()
		}
	}
	if first := j.Body[0]; len(first) > 0 && strings.HasPrefix(first[0].literal, "#!") && !j.Attributes.has("script") {
		if len(first) == 1 {
			return quoting.Shebang(first[0].literal)
		}
		for _, fragment := range first {
			j.found.Add(quoting.Use{Runs: true}, j.carried(fragment)...)
		}
		return nil
	}
	for _, source := range j.source.Sources {
		if source.interpreter != nil && !quoting.IsShell(source.interpreter) {
			return source.interpreter
		}
	}
	return []string{"sh"}
}

func (j *judgement) line(script *quoting.Script, line []expression) {
	for _, fragment := range line {
		if fragment.isLiteral {
			script.Text(strings.ReplaceAll(fragment.literal, "{{{{", "{{"))
			continue
		}
		for _, e := range fragment.list {
			j.commands(e)
			j.paste(script, e)
		}
	}
}

// paste appends an expression's value to the script.
func (j *judgement) paste(script *quoting.Script, e expression) {
	budget := maxSteps
	if text, ok := j.constant(e, true, &budget); ok {
		script.Text(text)
		return
	}
	carried := j.carried(e)
	switch call := e.operator() == "call"; {
	case j.isParameter(e):
		script.Paste(quoting.Raw, carried...)
	case e.operator() == "concatenate":
		for _, part := range e.list[1:] {
			j.paste(script, part)
		}
	case call && e.operand() == "quote":
		script.Paste(quoting.Quoted, carried...)
	case call && e.operand() == "just_executable":
		script.Text("just")
	case len(carried) > 0:
		script.Paste(quoting.Computed, carried...)
	case j.plain(e):
		script.Word()
	default:
		script.Unknown()
	}
}

// maxSteps bounds the work on one expression, since each assignment can double a value.
const maxSteps = 256

// constant returns an expression's value if the justfile fixes it. Parameters hide assignments
// of their name in the recipe, but not in other assignments.
func (j *judgement) constant(e expression, inRecipe bool, budget *int) (string, bool) {
	if *budget--; *budget < 0 {
		return "", false
	}
	switch op := e.operator(); {
	case e.isLiteral:
		return e.literal, true
	case op == "variable" && (!inRecipe || !j.isParameter(e)):
		return j.constant(j.Assignments[e.operand()].Value, false, budget)
	case (op == "concatenate" || op == "join") && len(e.list) == 3:
		left, leftOK := j.constant(e.list[1], inRecipe, budget)
		right, rightOK := j.constant(e.list[2], inRecipe, budget)
		if op == "join" {
			left += "/"
		}
		return left + right, leftOK && rightOK
	}
	return "", false
}

// plain reports whether an expression chooses between single words that a shell does not act on.
func (j *judgement) plain(e expression) bool {
	if e.operator() == "if" && len(e.list) == 4 {
		return j.plain(e.list[2]) && j.plain(e.list[3])
	}
	budget := maxSteps
	text, ok := j.constant(e, true, &budget)
	return ok && (text == "" || text[0] == '-') && !strings.ContainsAny(text, " \t\n'\"`$\\#<>|&;(){}")
}

// commands judges the backticks and shell() calls in an expression, which just runs itself.
func (j *judgement) commands(e expression) {
	e.walk(func(inner expression) {
		switch {
		case inner.operator() == "evaluate":
			script := quoting.Script{Variables: j.variables}
			script.Text(inner.operand())
			script.Judge(j.shell(), j.found)
			j.readsEnvironment()
		case inner.operator() != "call":
		case inner.operand() == "shell" && len(inner.list) > 2:
			j.found.Add(quoting.Use{Runs: true}, j.carried(inner.list[2])...)
			j.found.Add(quoting.Use{Strict: true}, j.carried(inner)...)
			j.readsEnvironment()
		case !slices.Contains([]string{"quote", "trim", "uppercase", "lowercase", "replace"}, inner.operand()):
			// It may be a function of the justfile's own, whose body the dump does not show.
			j.found.Add(quoting.Use{Strict: true}, j.carried(inner)...)
		}
	})
}

// readsEnvironment covers a command whose output, which may hold an exported parameter, is pasted.
func (j *judgement) readsEnvironment() {
	for name, parameters := range j.variables {
		if name != quoting.Positional {
			j.found.Add(quoting.Use{Strict: true}, parameters...)
		}
	}
}

func (j *judgement) dependencies() {
	for i, d := range j.Dependencies {
		for at, argument := range d.Arguments {
			if len(j.needs[i]) == 0 {
				j.pass(argument, quoting.Use{Strict: true})
			}
			for _, callee := range j.needs[i] {
				if count := len(callee.Parameters); count > 0 {
					j.pass(argument, callee.judge()[callee.Parameters[min(at, count-1)].Name])
				}
			}
		}
	}
}

// pass judges an expression whose value goes on to have the given use.
func (j *judgement) pass(e expression, use quoting.Use) {
	j.commands(e)
	// What is computed from a value, even by quote(), may hold a character that the use excepts.
	use.Strict = use.Strict || !use.Free() && !j.isParameter(e)
	j.found.Add(use, j.carried(e)...)
}
