package misefile

import (
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// A Route is the tasks that one task runs, and how values reach them.
type Route struct {
	// Templated is set if a template may put a value into a script or a command.
	Templated bool
	// Appends is set if mise adds a value to the end of a script.
	Appends bool

	values []quoting.Value
	steps  []step
	// inexact is set if the outlines do not show all that may become of a value.
	inexact bool
}

// A step is one task on a route.
type step struct {
	name string
	body
	// outline holds its scripts as they are written, with a plain word for each template.
	outline []quoting.Script
	// templated is set if only a dry run can tell what its scripts make of a value.
	templated bool
}

// Route follows the values from the named task, which must be one that [Listing.Tasks] returned.
func (l *Listing) Route(task string, values []quoting.Value) *Route {
	r := l.route(slices.IndexFunc(l.Entries, func(e Entry) bool { return e.Name == task }), values)
	if len(quoting.ContentVariables(values)) > 0 {
		for _, file := range l.Files {
			if file.Config != nil && file.Templated && mayReadContent().Match(file.Content) {
				r.Templated, r.inexact = true, true
			}
		}
	}
	return r
}

// runsArguments reports whether a task is written to execute an argument or its content.
func (l *Listing) runsArguments(task int, t *wire.Task) bool {
	var values []quoting.Value
	for _, parameter := range t.Parameters {
		if !parameter.Switch && len(parameter.Choices) == 0 {
			values = append(values, quoting.Value{Name: parameter.Name})
		}
	}
	if t.TakesExtra {
		values = append(values, quoting.Value{Name: wire.ExtraName})
	}
	if !l.bodies[task].forwards {
		return quoting.Executes(l.bodies[task].outline(values, false)...)
	}
	return quoting.Executes(l.route(task, values).Outline()...)
}

// mayReadContent matches config whose templates may put content into a command or a dependency.
var mayReadContent = lazy.Regexp(`\bexec\s*\(|` + wire.ContentPrefix)

func (l *Listing) route(task int, values []quoting.Value) *Route {
	r := &Route{values: values}
	arguments := slices.DeleteFunc(slices.Clone(values), func(v quoting.Value) bool { return v.Content })
	hasContent, forwards := len(arguments) < len(values), l.bodies[task].forwards && len(arguments) > 0
	reached := append([]int{task}, l.graph.reach(task)...)
	passed := map[string]string{}
	for _, i := range reached {
		for _, variable := range l.bodies[i].passes {
			if forwards {
				passed[variable] = arguments[0].Name
			}
		}
	}
	for _, i := range reached {
		s := step{name: l.Entries[i].Name, body: l.bodies[i]}
		var given []quoting.Value
		if i == task || forwards {
			given = arguments
		}
		s.outline = s.body.outline(given, i != task)
		for _, script := range s.outline {
			maps.Copy(script.Variables, passed)
		}
		s.templated = (hasContent || len(given) > 0) && !s.file && HasTemplate([]byte(strings.Join(s.scripts, "\n")))
		r.Templated = r.Templated || s.templated || forwards
		r.Appends = r.Appends || len(given) > 0 && s.appends()
		r.inexact = r.inexact || forwards || s.templated && HasTemplate([]byte(exactTag().ReplaceAllString(strings.Join(s.scripts, "\n"), "")))
		r.steps = append(r.steps, s)
	}
	return r
}

// exactTag matches the templates that an outline shows in full: a quoted argument, and the project's folder.
var exactTag = lazy.Regexp(`\{\{\s*(?:usage\.\w+\s*\|\s*quote|(?:config_root|cwd)(?:\s*\|\s*quote)?)\s*\}\}`)

// Quoted reports whether mise quotes every value, outside any other quotes. Each then stays text whatever it holds,
// even if a dry run cannot show that.
func (r *Route) Quoted() bool {
	// mise appends {a,b} as it is, and bash makes two words of that.
	hasBraces := r.Appends && slices.ContainsFunc(r.values, func(v quoting.Value) bool { return !v.Content && strings.Contains(v.Text, "{") })
	return !r.inexact && !hasBraces && quoting.TakeQuoted(r.values, r.Outline()...)
}

// Outline returns all the scripts as they are written.
func (r *Route) Outline() (scripts []quoting.Script) {
	for _, s := range r.steps {
		scripts = append(scripts, s.outline...)
	}
	return scripts
}

// A body is the code of a task.
type body struct {
	scripts []string
	file    bool     // scripts holds the content of the task's file
	shell   []string // the task's own, or else the default for a script
	// undeclared is set if mise parses no arguments for the task, and hands them to its last script.
	undeclared bool
	forwards   bool // an argument may go somewhere other than the scripts
	// passes holds the variables in which it may give an argument to other tasks.
	passes []string
	// lists holds the variables of the variadic parameters, in which mise quotes each word.
	lists []string
}

// listEval matches mise's way to get a variadic's words back: eval "words=($usage_x)", or eval "set -- $usage_x".
var listEval = lazy.Regexp(`(?m)(^[ \t]*|; *|&& *)eval "(?:((?:local )?\w+=)\(\$\{?(usage_\w+)(?::?-)?\}?\)|(set -- )\$\{?(usage_\w+)(?::?-)?\}?)"([ \t]*(?:$|;|&&))`)

// withoutListEvals returns the script with a plain assignment in place of each such eval, which runs no value.
func (b body) withoutListEvals(script string) string {
	return listEval().ReplaceAllStringFunc(script, func(command string) string {
		parts := listEval().FindStringSubmatch(command)
		if !slices.Contains(b.lists, parts[3]+parts[5]) {
			return command
		}
		return listEval().ReplaceAllString(command, `${1}${2}${4}"$$${3}${5}"${6}`)
	})
}

// takesWords reports whether the last script can take undeclared arguments.
func (b body) takesWords() bool {
	if !b.undeclared || len(b.scripts) == 0 {
		return false
	}
	last := b.scripts[len(b.scripts)-1]
	return !b.appends() || !quoting.IsShell(b.shell) || quoting.TakesArguments(templateTag().ReplaceAllString(strings.TrimSpace(last), quoting.Unknown))
}

// appends reports whether mise pastes the arguments after the last script, and does not pass them to it.
func (b body) appends() bool {
	return b.undeclared && !b.file && len(b.scripts) > 0 && shebang(b.scripts[len(b.scripts)-1]) == nil
}

func shebang(script string) []string {
	return quoting.Shebang(strings.TrimSpace(strings.TrimPrefix(script, "\ufeff")))
}

var usageVariable = lazy.Regexp(`\busage_(\w+)`)

// outline returns the scripts with the given arguments in them. If forwarded, any parameter may hold those.
func (b body) outline(given []quoting.Value, forwarded bool) (scripts []quoting.Script) {
	// named returns the argument that a script means by a name. The empty name means any.
	named := func(name string) string {
		for _, v := range given {
			if name == "" || forwarded || v.Name == wire.ExtraName || snake(v.Name) == snake(name) {
				return v.Name
			}
		}
		return ""
	}
	for i, text := range b.scripts {
		text = b.withoutListEvals(text)
		script := quoting.Script{Interpreter: b.shell, Text: text, Variables: map[string]string{}}
		if interpreter := shebang(text); interpreter != nil {
			script.Interpreter = interpreter
		}
		for _, match := range usageVariable().FindAllStringSubmatch(text, -1) {
			if name := named(match[1]); name != "" {
				script.Variables[match[0]] = name
			}
		}
		if !b.file {
			outlineTemplates(&script, strings.TrimSpace(text), named)
		}
		if last := i == len(b.scripts)-1; last && len(given) > 0 && b.appends() {
			for range 2 { // The second word may stand somewhere that the first does not.
				script.Text += " "
				script.Paste(named(""))
			}
		} else if last && len(given) > 0 && (b.file || b.undeclared) {
			script.Variables[quoting.Positional] = named("")
		}
		scripts = append(scripts, script)
	}
	return scripts
}

var argumentName = lazy.Regexp(`\busage(?:[._](\w+))?|\b(?:arg|option)\(`)

func outlineTemplates(script *quoting.Script, text string, named func(string) string) {
	tags := templateTag().FindAllString(text, -1)
	script.Text = ""
	for i, between := range templateTag().Split(text, -1) {
		script.Text += between
		if i >= len(tags) || tags[i][1] != '{' {
			continue
		}
		if match := argumentName().FindStringSubmatch(tags[i]); match != nil && named(match[1]) != "" {
			script.Paste(named(match[1]))
		} else {
			script.Text += quoting.Unknown
		}
	}
}
