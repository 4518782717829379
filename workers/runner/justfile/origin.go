package justfile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// An origin says what the result of an expression is made from. A dry run evaluates everything
// but backticks and shell(), so all that matters here is where a value meets one of those.
type origin struct {
	value   string // the name of a caller's value that may be in it
	command bool   // it depends on a command's output
	echoed  bool   // a command may have printed the value, and quote() has not been applied since
	hidden  bool   // a command's output decides how, or whether, the value shows
}

func (o origin) with(other origin) origin {
	return origin{cmp.Or(o.value, other.value), o.command || other.command, o.echoed || other.echoed, o.hidden || other.hidden}
}

// A tracer finds the origins of the expressions of one module.
type tracer struct {
	*Route
	*scope
	parameters map[string]origin // those in sight
	exported   map[string]string // the variables that hold a value, as in [quoting.Script]
}

func (t tracer) trace(e expression) origin {
	switch e.operator() {
	case "variable":
		return t.variable(e.operand())
	case "evaluate":
		return t.backtick(e.operand())
	}
	var sum, first origin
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
		sum.hidden = sum.hidden || sum.value != "" && first.command
		return sum
	case "call":
		return t.call(e, sum)
	}
	return sum.mixed()
}

// mixed returns the origin of what a function computes from o.
func (o origin) mixed() origin {
	o.hidden = o.hidden || o.value != "" && o.command
	return o
}

func (t tracer) call(e expression, arguments origin) origin {
	name := e.operand()
	if slices.ContainsFunc(t.source.Sources, func(s *Source) bool { return slices.Contains(s.functions.names, name) }) {
		return t.definedFunction(arguments)
	}
	switch {
	case name == "quote":
		arguments.echoed = false
	case name == "shell":
		arguments.value = cmp.Or(arguments.value, t.named(t.literals(e, map[string]bool{})))
		t.refuse(quoting.Refusal{Name: t.trace(e.list[2]).value, Cause: "shell() runs it", Executes: true})
		return t.shellOutput(arguments)
	case strings.HasPrefix(name, "env") && len(e.list) > 2 && e.list[2].isLiteral:
		arguments.value = cmp.Or(t.content(e.list[2].literal), arguments.value)
	case strings.HasPrefix(name, "env"):
		arguments.value = cmp.Or(t.content(""), arguments.value)
	default:
		return arguments.mixed()
	}
	return arguments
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

func (t tracer) shellOutput(arguments origin) origin {
	t.callsShell = true
	t.refuse(quoting.Refusal{Name: arguments.value, Cause: "it reaches shell(), whose result just does not show beforehand"})
	return origin{command: true}
}

// functions are those that a file defines, which the dump leaves out.
type functions struct {
	names []string
	text  string // of all their bodies
}

var (
	functionDefinition = regexp.MustCompile(`(?m)^([\w-]+)[ \t]*\([^)]*\)\s*:=(.*(?:\n[ \t)}].*)*)`)
	identifierPattern  = regexp.MustCompile(`[\w-]+`)
	variableName       = regexp.MustCompile(`\w+`)
)

func findFunctions(source string) (found functions) {
	for _, match := range functionDefinition.FindAllStringSubmatch(source, -1) {
		found.names, found.text = append(found.names, match[1]), found.text+match[2]+"\n"
	}
	return found
}

// definedFunction takes a function of the module's own to use all that any of them names.
func (t tracer) definedFunction(arguments origin) origin {
	t.parameters = nil
	sum := arguments
	for _, source := range t.source.Sources {
		text := source.functions.text
		sum = sum.with(origin{value: t.named(text), command: strings.Contains(text, "`")})
		for _, name := range identifierPattern.FindAllString(text, -1) {
			sum = sum.with(t.variable(name))
			if name == "shell" {
				sum = t.shellOutput(sum)
			}
		}
	}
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

// backtick takes a command that names a value's variable to print that value.
func (t tracer) backtick(command string) origin {
	value := t.named(command)
	if value != "" {
		variables := quoting.ContentVariables(t.values)
		maps.Copy(variables, t.exported)
		t.commands = append(t.commands, quoting.Script{Interpreter: t.shell(), Text: command, Variables: variables})
	}
	return origin{value: value, command: true, echoed: value != ""}
}

// named returns a value whose variable a command names, or "".
func (t tracer) named(command string) string {
	for _, name := range variableName.FindAllString(command, -1) {
		value := t.exported[name]
		if quoting.ContentVariable.MatchString(name) {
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
