package justfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// A Route is the recipes that one recipe runs, and what the dump tells of how values reach them.
type Route struct {
	// Pastes is set if an interpolation is made from a value, so that only a dry run can show the scripts.
	Pastes bool
	// Unseen holds, by their text, the recipes' backticks and calls of shell() that have a value in
	// their environment and do not name it. Only running one tells whether it prints the value.
	Unseen map[string]Command

	values []quoting.Value
	echoes map[string]string
	// outline holds the scripts as they are written, with a plain word for each interpolation.
	outline []quoting.Script
	// refusal is set if a value goes where a dry run cannot follow it.
	refusal *quoting.Refusal
	// hidden names a value that is pasted in a way that a dry run does not show.
	hidden      string
	branches    bool // a condition tests a value
	raw         bool // some interpolation is raw, as [origin] defines it
	root        *scope
	recipes     map[*node]map[string]string // each with its variables that hold a value
	visited     map[string]bool
	assignments map[assignment]origin
	commands    []quoting.Script // the backticks and calls of shell() that get a value
	callsShell  bool
	steps       int // taken so far; past [maxSteps] the route is incomplete
}

// A Command is a backtick or a call of shell(), as just would run it.
type Command struct {
	Argv      []string
	Dir       string
	Variables map[string]string // as in [quoting.Script]
}

type assignment struct {
	*scope
	name string
}

// Route follows the values from the named recipe, which must be one of the listing's. echoes holds the commands in an
// earlier route's Unseen that did print a value, each with that value's name.
func (l *Listing) Route(recipe string, values []quoting.Value, echoes map[string]string) *Route {
	r := l.nodes[recipe].route(values, echoes)
	r.root = l.scopes[0]
	used := maps.Clone(r.Unseen)
	for _, s := range l.scopes {
		for name := range s.Assignments { // just evaluates those that no recipe uses too.
			tracer{Route: r, scope: s}.variable(name)
		}
	}
	r.Unseen = used
	return r
}

func (n *node) route(values []quoting.Value, echoes map[string]string) *Route {
	r := &Route{
		Unseen: map[string]Command{}, values: values, echoes: echoes,
		recipes: map[*node]map[string]string{}, visited: map[string]bool{}, assignments: map[assignment]origin{},
	}
	arguments := map[string]origin{}
	for _, v := range values {
		if !v.Content {
			arguments[v.Name] = origin{value: v.Name, raw: true}
		}
	}
	r.visit(n, arguments)
	return r
}

// Check returns a [*quoting.Refusal] if one follows from the recipes as they are written.
func (r *Route) Check() error {
	switch {
	case r.steps > maxSteps:
		return errIntricate
	case r.refusal != nil:
		return r.refusal
	case r.hidden != "" && !r.Quoted():
		return &quoting.Refusal{Name: r.hidden, Cause: "what is pasted for it depends on a backtick or on shell(), which just does not show beforehand"}
	case r.Pastes:
		return quoting.Follow(r.values, r.commands...)
	}
	return quoting.Follow(r.values, slices.Concat(r.commands, r.outline)...)
}

// Quoted reports whether every value is pasted by quote() alone, outside any quotes. It then stays text whatever it
// holds and whichever way the conditions go, even if dry runs cannot be compared.
func (r *Route) Quoted() bool {
	return !r.Pastes || !r.raw && quoting.TakeQuoted(r.values, r.outline...)
}

// Varies reports whether the dry runs may differ in more than a value, or hide where one goes.
func (r *Route) Varies() bool { return r.branches || r.hidden != "" }

// Interpolates reports whether anything at all is pasted into the recipes.
func (r *Route) Interpolates() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.recipes)), (*node).interpolates)
}

// runsArguments reports whether the recipe is written to execute an argument or its content.
func (x *index) runsArguments(n *node) bool {
	var values []quoting.Value
	for _, p := range n.Parameters {
		if described := p.describe(); !described.Switch && len(described.Choices) == 0 {
			values = append(values, quoting.Value{Name: p.Name})
		}
	}
	for _, name := range quoting.ContentVariable().FindAllString(n.text(), -1) {
		values = append(values, quoting.Value{Name: name, Content: true})
	}
	if len(values) == 0 {
		return false
	}
	r := n.route(values, nil)
	x.steps += r.steps
	return r.refusal != nil && r.refusal.Executes || quoting.Executes(slices.Concat(r.outline, r.commands)...)
}

func (r *Route) refuse(refusal quoting.Refusal) {
	if refusal.Name != "" && (r.refusal == nil || refusal.Executes) {
		r.refusal = &refusal
	}
}

func (r *Route) visit(n *node, arguments map[string]origin) {
	key := fmt.Sprint(n.path, arguments)
	r.steps += stepsPerRecipe
	if r.visited[key] || r.steps > maxSteps {
		return
	}
	r.steps += len(n.text())
	r.visited[key] = true
	t := tracer{Route: r, scope: n.scope, parameters: map[string]origin{}, exported: map[string]string{}}
	for _, p := range n.Parameters {
		o := arguments[p.Name]
		for _, e := range []*expression{p.Default, p.Value} {
			if e != nil && o.value == "" {
				o = o.with(t.trace(*e))
			}
		}
		t.parameters[p.Name] = o
		if o.value != "" && (p.Export || n.Settings.Export) {
			t.exported[p.Name] = o.value
		}
		if o.value != "" && (n.Settings.PositionalArguments || n.Attributes.has("positional-arguments")) {
			t.exported[quoting.Positional] = o.value
		}
	}
	t.exportContent()
	for _, a := range n.Attributes {
		t.trace(a.value)
	}
	if r.recipes[n] == nil {
		r.recipes[n] = map[string]string{}
	}
	maps.Copy(r.recipes[n], t.exported)
	t.addOutline(n)
	for i, d := range n.Dependencies {
		for _, callee := range n.needs[i] {
			passed := map[string]origin{}
			for at, argument := range d.Arguments {
				if count := len(callee.Parameters); count > 0 {
					name := callee.Parameters[min(at, count-1)].Name
					passed[name] = passed[name].with(t.trace(argument))
				}
			}
			r.visit(callee, passed)
		}
	}
}

// exportContent notes the module's exported variables that hold content. None can hold an argument.
func (t tracer) exportContent() {
	if !slices.ContainsFunc(t.values, func(v quoting.Value) bool { return v.Content }) {
		return
	}
	t.steps += len(t.Assignments)
	for name, a := range t.Assignments {
		if _, isParameter := t.parameters[name]; !isParameter && (a.Export || t.Settings.Export) && t.variable(name).value != "" {
			t.exported[name] = t.variable(name).value
		}
	}
}

// addOutline adds the recipe's scripts: its whole body, or else each line with those that continue it.
func (t tracer) addOutline(n *node) {
	continued := false
	for i, line := range n.Body {
		if i == 0 || !n.isScript() && !continued {
			t.outline = append(t.outline, quoting.Script{Interpreter: n.interpreter(), Variables: t.exported})
		}
		script := &t.outline[len(t.outline)-1]
		for _, fragment := range line {
			o := t.trace(fragment)
			if i == 0 && n.hasShebang() {
				t.refuse(quoting.Refusal{Name: o.value, Cause: "it chooses the recipe's interpreter", Executes: true})
			}
			if o.hidden {
				t.hidden = o.value
			}
			t.raw = t.raw || o.raw && !fragment.isLiteral
			if fragment.isLiteral && script.Text == "" && !n.isScript() {
				fragment.literal = strings.TrimLeft(fragment.literal, "@-?")
			}
			t.write(script, fragment)
		}
		continued = strings.HasSuffix(script.Text, `\`)
		script.Text += "\n"
	}
}

func (t tracer) write(script *quoting.Script, e expression) {
	value := t.trace(e).value
	t.Pastes = t.Pastes || value != ""
	text, isConstant := t.constant(e)
	switch operator := e.operator(); {
	case isConstant:
		script.Text += text
	case operator == "":
		for _, inner := range e.list {
			t.write(script, inner)
		}
	case operator == "concatenate", operator == "format":
		t.write(script, expression{list: append([]expression{{isLiteral: true}}, e.list[1:]...)})
	case operator == "if" && value != "":
		t.write(script, e.list[slices.IndexFunc(e.list[2:], func(branch expression) bool { return t.trace(branch).value != "" })+2])
	case value != "":
		script.Paste(value)
	case operator == "call" && e.operand() == "just_executable":
		script.Text += "just"
	default:
		script.Text += quoting.Unknown
	}
}

// isScript reports whether the body is one script, and not a command on each line.
func (n *node) isScript() bool {
	return !n.Attributes.has("shell") && (n.Shebang || n.Settings.DefaultScript)
}

func (s *scope) shell() []string {
	if s.Settings.Shell != nil {
		return s.Settings.Shell.words()
	}
	return []string{"sh", "-cu"}
}

// interpreter returns the program that reads the recipe's scripts, or nil if a template chooses it.
func (n *node) interpreter() []string {
	if !n.isScript() || len(n.Body) == 0 {
		return n.shell()
	}
	for _, a := range n.Attributes {
		var named *interpreter
		if a.name == "script" && json.Unmarshal(a.raw, &named) == nil && named != nil {
			return named.words()
		}
	}
	if n.hasShebang() {
		if len(n.Body[0]) > 1 {
			return nil
		}
		return quoting.Shebang(n.Body[0][0].literal)
	}
	for _, source := range n.source.Sources {
		if source.interpreter != nil && !quoting.IsShell(source.interpreter) {
			return source.interpreter
		}
	}
	return []string{"sh"}
}

func (n *node) hasShebang() bool {
	return len(n.Body) > 0 && len(n.Body[0]) > 0 && strings.HasPrefix(n.Body[0][0].literal, "#!") && !n.Attributes.has("script")
}
