package misefile

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/runclerk/runclerk/events/wire"
)

// A spec is a task's parameters, in the order in which positional words land on them.
type spec struct {
	parameters []wire.Parameter
	// opaque is set if only mise can tell which word lands where, as with subcommands.
	opaque bool
}

func (s spec) declared() bool { return s.opaque || len(s.parameters) > 0 }

// parseSpecs reads `mise tasks ls --usage`.
func parseSpecs(usage []byte) (map[string]spec, error) {
	nodes, err := parseKDL(string(usage))
	specs := map[string]spec{}
	for _, n := range nodes {
		if n.name == "cmd" && len(n.args) > 0 {
			specs[n.args[0]] = parseSpec(n)
		}
	}
	return specs, err
}

func parseSpec(cmd node) spec {
	s := spec{opaque: cmd.props["restart_token"] != ""}
	for _, n := range cmd.children {
		switch {
		case n.name == "cmd" || n.name == "mount" || (n.name == "flag" || n.name == "arg") && !understood(n):
			s.opaque = true
		case len(n.args) == 0:
		case n.name == "flag":
			s.addFlag(n)
		case n.name == "arg" && (n.props["hide"] != "#true" || !strings.HasPrefix(n.args[0], "[ARGS]")): // mise's own, on every task
			p := describe(n)
			p.Name = strings.Trim(n.args[0], "<>[].…")
			p.Required = strings.HasPrefix(n.args[0], "<") && n.props["required"] != "#false" && !hasFallback(n)
			s.opaque = s.opaque || strings.HasPrefix(p.Name, "--") || !slices.Contains([]string{"", "optional", "automatic"}, n.props["double_dash"])
			s.add(p)
		}
	}
	return s
}

// understood reports whether no property of a flag or argument can move a word to another parameter.
func understood(n node) bool {
	for name := range n.props {
		harmless := []string{"required", "default", "env", "var", "var_min", "hide", "double_dash", "count", "negate", "global", "deprecated"}
		if !slices.Contains(harmless, name) && !strings.Contains(name, "help") {
			return false
		}
	}
	return true
}

func (s *spec) addFlag(n node) {
	p := describe(n)
	p.Required, p.Switch = n.props["required"] == "#true" && !hasFallback(n), true
	p.Variadic = p.Variadic || n.props["count"] == "#true"
	for word := range strings.FieldsSeq(n.args[0]) {
		word = strings.TrimRight(word, ".…")
		if long, ok := strings.CutPrefix(word, "--"); ok && p.Long == "" {
			p.Long = long
		} else if len(word) == 2 && word[0] == '-' && p.Short == "" {
			p.Short = word[1:]
		} else if name, ok := strings.CutSuffix(word, ":"); ok {
			p.Name = name
		}
	}
	p.Name = cmp.Or(p.Name, p.Long, p.Short)
	for _, child := range n.children {
		if child.name == "arg" {
			value := describe(child)
			p.Switch, p.Choices = false, append(p.Choices, value.Choices...)
			s.opaque = s.opaque || value.Variadic || !understood(child) // a variadic would swallow the words after it
		}
	}
	if p.Switch {
		p.Default = nil
	}
	s.opaque = s.opaque || p.Long+p.Short == ""
	s.add(p)
}

func (s *spec) add(p wire.Parameter) {
	for _, earlier := range s.parameters {
		bothPositional := p.Long+p.Short+earlier.Long+earlier.Short == ""
		s.opaque = s.opaque || snake(earlier.Name) == snake(p.Name) || bothPositional && (earlier.Variadic || p.Required && !earlier.Required)
	}
	s.parameters = append(s.parameters, p)
}

func describe(n node) wire.Parameter {
	p := wire.Parameter{Help: n.props["help"], Variadic: n.props["var"] == "#true"}
	if value, ok := n.props["default"]; ok && n.props["env"] == "" {
		p.Default = &value
	}
	for _, child := range n.children {
		if child.name == "choices" && len(child.props) == 0 && len(child.children) == 0 {
			p.Choices = child.args
		}
	}
	return p
}

func hasFallback(n node) bool {
	_, hasDefault := n.props["default"]
	return hasDefault || n.props["env"] != "" || slices.ContainsFunc(n.children, func(c node) bool { return c.name == "default" })
}

// Variable returns the variable in which a script gets a parameter's value.
func Variable(p wire.Parameter) string {
	return "usage_" + strings.ToLower(strings.ReplaceAll(p.Name, "-", "_"))
}

// snake reduces a name to what all of mise's spellings of it share: dry-run, dryRun and dry_run.
func snake(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// setParameters fills in what a task says of its arguments.
func setParameters(t *wire.Task, s spec, b body) {
	if s.declared() {
		// Given either word, mise skips its parser and appends all arguments to the script.
		t.Reserved = []string{"--help", "-h"}
	}
	if s.opaque || b.takesWords() {
		t.TakesExtra = true
		return
	}
	t.Parameters, t.EndOptions = s.parameters, s.declared()
	if t.EndOptions {
		t.Reserved = append(t.Reserved, "--")
	}
}
