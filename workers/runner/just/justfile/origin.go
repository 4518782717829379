package justfile

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// An origin says what the result of an expression is made from. A dry run evaluates everything
// but backticks and shell(), so what matters here is where a value meets one of those.
type origin struct {
	value   string // the name of a caller's value that may be in it
	command bool   // it depends on a command's output
	hidden  bool   // a command prints the value, or decides how it shows
	raw     bool   // outside quote(), it may have the value or text that is not [quoting.IsInert]
}

func (o origin) with(other origin) origin {
	return origin{cmp.Or(o.value, other.value), o.command || other.command, o.hidden || other.hidden, o.raw || other.raw}
}

// A tracer finds the origins of the expressions of one module.
type tracer struct {
	*Route
	*scope
	parameters map[string]origin // those in sight
	exported   map[string]string // the variables that hold a value, as in [quoting.Script]
}

func (t tracer) trace(e expression) origin {
	t.steps += 1 + len(e.literal)
	if t.steps > maxSteps {
		return origin{}
	}
	switch e.operator() {
	case "variable":
		return t.variable(e.operand())
	case "evaluate":
		return t.output(e.operand(), "")
	case "call":
		return t.call(e)
	}
	sum, first := origin{raw: e.isLiteral && !quoting.IsInert(e.literal)}, origin{}
	for i, inner := range e.list {
		o := t.trace(inner)
		if i == 1 {
			first = o
		}
		if i == 1 && e.operator() == "if" { // The condition only chooses.
			o = origin{command: o.command}
		}
		sum = sum.with(o)
	}
	switch e.operator() {
	case "", "concatenate", "join", "format", "list":
		return sum
	case "if", "or", "and":
		t.branches = t.branches || first.value != ""
		sum.hidden = sum.hidden || sum.value != "" && first.command
		return sum
	}
	return sum.mixed()
}

// mixed returns the origin of what a function computes from o.
func (o origin) mixed() origin {
	o.hidden, o.raw = o.hidden || o.value != "" && o.command, o.raw || o.value != ""
	return o
}

func (t tracer) call(e expression) origin {
	name, arguments := e.operand(), e.list[min(2, len(e.list)):]
	var sum origin
	for _, argument := range arguments {
		sum = sum.with(t.trace(argument))
	}
	switch {
	case slices.ContainsFunc(t.source.Sources, func(s *Source) bool { return s.functions.names[name] }):
		return t.definedFunction(sum)
	case name == "quote":
		sum.raw = false
		return sum
	case len(arguments) == 0:
	case name == "shell":
		return t.shellCall(arguments[0], sum.value)
	case strings.HasPrefix(name, "env"):
		if content := t.content(arguments[0].literal); content != "" { // A computed name has no literal.
			sum.value, sum.raw = content, true
		}
		return sum
	}
	return sum.mixed()
}

// shellCall follows shell(), which gives the named value, if any, to its command as an argument.
func (t tracer) shellCall(command expression, argument string) origin {
	t.callsShell = true
	t.refuse(quoting.Refusal{Name: t.trace(command).value, Cause: "shell() runs it", Executes: true})
	if text, known := t.constant(command); known && quoting.IsShell(t.shell()) {
		return t.output(text, argument)
	}
	return t.unknownCommand(cmp.Or(argument, t.named(t.literals(command, map[string]bool{}))))
}

// constant returns the text of a literal, or of a variable that is assigned one.
func (t tracer) constant(e expression) (text string, known bool) {
	if _, isParameter := t.parameters[e.operand()]; e.operator() == "variable" && !isParameter {
		e = t.Assignments[e.operand()].Value
	}
	return e.literal, e.isLiteral
}

// literals returns the string literals in an expression and in the assignments that it uses.
func (t tracer) literals(e expression, seen map[string]bool) string {
	if name := e.operand(); e.operator() == "variable" && !seen[name] {
		seen[name] = true
		return t.literals(t.Assignments[name].Value, seen)
	}
	texts := []string{e.literal}
	for _, inner := range e.list {
		texts = append(texts, t.literals(inner, seen))
	}
	return strings.Join(texts, " ")
}

func (t tracer) unknownCommand(value string) origin {
	t.refuse(quoting.Refusal{Name: value, Cause: "it reaches a call of shell() whose command is not written out for a shell"})
	return origin{command: true}
}

// functions are those that a file defines, which the dump leaves out.
type functions struct {
	names map[string]bool
	// words has the names in their bodies once each, and any backtick.
	words []string
}

var (
	functionDefinition = lazy.Regexp(`(?m)^([\w-]+)[ \t]*\([^)]*\)\s*:=(.*(?:\n[ \t)}].*)*)`)
	wordPattern        = lazy.Regexp("[\\w-]+|`")
	variableName       = lazy.Regexp(`\w+`)
)

func findFunctions(source string) functions {
	names := map[string]bool{}
	var words []string
	for _, match := range functionDefinition().FindAllStringSubmatch(source, -1) {
		names[match[1]] = true
		words = append(words, wordPattern().FindAllString(match[2], -1)...)
	}
	slices.Sort(words)
	return functions{names, slices.Compact(words)}
}

// definedFunction returns the origin of a call to a function that the module defines. It assumes that the function uses
// everything that any of the module's functions mentions.
func (t tracer) definedFunction(arguments origin) origin {
	t.parameters = nil
	sum, callsShell := arguments, false
	for _, source := range t.source.Sources {
		for _, word := range source.functions.words {
			sum = sum.with(origin{value: t.named(word), command: word == "`"}).with(t.variable(word))
			callsShell = callsShell || word == "shell"
		}
	}
	if callsShell {
		t.callsShell = true
		sum = t.unknownCommand(sum.value)
	}
	sum.raw = true
	return sum.mixed()
}

func (t tracer) variable(name string) origin {
	if o, isParameter := t.parameters[name]; isParameter {
		return o
	}
	key := assignment{t.scope, name}
	if _, traced := t.assignments[key]; !traced {
		t.assignments[key] = origin{} // A backtick may name the variable that it is assigned to.
		t.assignments[key] = tracer{Route: t.Route, scope: t.scope}.trace(t.Assignments[name].Value)
	}
	return t.assignments[key]
}

// output returns the origin of what a command prints. It assumes that the command prints any value that it gets as an
// argument, or whose variable it names.
func (t tracer) output(text, argument string) origin {
	variables := quoting.ContentVariables(t.values)
	maps.Copy(variables, t.exported)
	delete(variables, quoting.Positional) // Those are the recipe's.
	value := cmp.Or(argument, t.named(text), t.echoes[text])
	if value == "" {
		if len(variables) > 0 {
			dir := t.source.Dir
			if t.Settings.WorkingDirectory != "" {
				dir = filepath.Join(dir, t.Settings.WorkingDirectory)
			}
			t.Unseen[text] = Command{append(t.shell(), text), dir, variables}
		}
		return origin{command: true}
	}
	variables[quoting.Positional] = argument
	t.commands = append(t.commands, quoting.Script{Interpreter: t.shell(), Text: text, Variables: variables})
	return origin{value: value, command: true, hidden: true, raw: true}
}

// named returns a value whose variable a command names, or "".
func (t tracer) named(command string) string {
	t.steps += len(command)
	for _, name := range variableName().FindAllString(command, -1) {
		value := t.exported[name]
		if quoting.ContentVariable().MatchString(name) {
			value = t.content(name)
		} else if a, assigned := t.Assignments[name]; assigned && (a.Export || t.Settings.Export) {
			value = cmp.Or(value, t.variable(name).value)
		}
		if value != "" {
			return value
		}
	}
	return ""
}

// content returns the content that a variable holds. A name that ends in "_", or is empty, may be
// the start of one that is computed.
func (r *Route) content(variable string) string {
	isStart := variable == "" || strings.HasSuffix(variable, "_")
	for _, v := range r.values {
		if v.Content && (v.Name == variable || isStart && strings.HasPrefix(v.Name, variable)) {
			return v.Name
		}
	}
	return ""
}
