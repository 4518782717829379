package policy

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/runclerk/runclerk/events/wire"
)

// The limits on one execution's arguments.
const (
	// MaxArgumentBytes leaves room for an option's name in the 128 KiB that Linux takes for a word.
	MaxArgumentBytes = 127 << 10
	// MaxArgumentsBytes bounds all values together.
	MaxArgumentsBytes = 256 << 10
	// MaxArguments bounds their number.
	MaxArguments = 4096
)

// BindWords checks arguments as a person would type them after the task's name, and returns the
// words to append to the task's Argv.
func BindWords(t *wire.Task, words []string) ([]string, error) {
	if err := checkArgumentSizes(words); err != nil {
		return nil, err
	}
	b := newBinding(t)
	hasOptions := slices.ContainsFunc(b.parameters, isOption)
	ended := !t.EndOptions
	for i := 0; i < len(words); i++ {
		word := words[i]
		if !ended && word == "--" {
			ended = true
			continue
		}
		slot := b.openPosition()
		if !ended && hasOptions && len(word) > 1 && word[0] == '-' {
			name, value, joined := strings.Cut(word, "=")
			if option := b.option(name); option >= 0 {
				switch isSwitch := b.parameters[option].Switch; {
				case isSwitch && joined:
					return nil, b.invalid("option %s takes no value", name)
				case isSwitch:
					value = "true"
				case !joined && i+1 == len(words):
					return nil, b.invalid("option %s needs a value", name)
				case !joined:
					i++
					value = words[i]
				}
				b.values[option] = append(b.values[option], value)
				continue
			}
			// A variadic commonly collects the flags of another program.
			if slot < 0 || !b.parameters[slot].Variadic {
				return nil, b.invalid(`there is no option %.40q (put "--" before a value that starts with a dash)`, name)
			}
		}
		if slot < 0 {
			return nil, b.invalid("%.40q is one argument too many", word)
		}
		b.values[slot] = append(b.values[slot], word)
	}
	return b.words()
}

// BindNamed checks arguments given by parameter name, and returns the words to append to the
// task's Argv. A switch takes "true" or "false". A task that takes undeclared arguments takes
// them as "args".
func BindNamed(t *wire.Task, named map[string][]string) ([]string, error) {
	if err := checkArgumentSizes(slices.Concat(slices.Collect(maps.Values(named))...)); err != nil {
		return nil, err
	}
	b := newBinding(t)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		i := slices.IndexFunc(b.parameters, func(p wire.Parameter) bool { return p.Name == name })
		if i < 0 {
			return nil, b.invalid("there is no parameter %.40q", name)
		}
		for _, value := range named[name] {
			switch {
			case !b.parameters[i].Switch || value == "true":
				b.values[i] = append(b.values[i], value)
			case value != "false":
				return nil, b.invalid(`%s is a switch and takes "true" or "false", not %.40q`, name, value)
			}
		}
	}
	return b.words()
}

func checkArgumentSizes(values []string) error {
	if len(values) > MaxArguments {
		return wire.Errorf(wire.InvalidArgument, "%d arguments are over the limit of %d: pass them in a file", len(values), MaxArguments)
	}
	total := 0
	for _, value := range values {
		if len(value) > MaxArgumentBytes {
			return wire.Errorf(wire.InvalidArgument, "an argument of %d bytes is over the limit of %d KiB: pass it in a file", len(value), MaxArgumentBytes>>10)
		}
		total += len(value)
	}
	if total > MaxArgumentsBytes {
		return wire.Errorf(wire.InvalidArgument, "arguments of %d bytes in all are over the limit of %d KiB: pass them in a file", total, MaxArgumentsBytes>>10)
	}
	return nil
}

// A binding holds the values given for each of a task's parameters.
type binding struct {
	task       *wire.Task
	parameters []wire.Parameter // the task's, and a last variadic if it takes extra words
	values     [][]string       // by index in parameters
}

func newBinding(t *wire.Task) *binding {
	parameters := t.Parameters
	if t.TakesExtra {
		parameters = append(slices.Clip(parameters), wire.Parameter{Name: wire.ExtraName, Variadic: true})
	}
	return &binding{t, parameters, make([][]string, len(parameters))}
}

func isOption(p wire.Parameter) bool { return p.Long != "" || p.Short != "" }

func (b *binding) option(name string) int {
	return slices.IndexFunc(b.parameters, func(p wire.Parameter) bool {
		return p.Long != "" && name == "--"+p.Long || p.Short != "" && name == "-"+p.Short
	})
}

// openPosition returns the parameter that the next positional word lands on, or -1.
func (b *binding) openPosition() int {
	for i, p := range b.parameters {
		if !isOption(p) && (p.Variadic || len(b.values[i]) == 0) {
			return i
		}
	}
	return -1
}

// words returns the arguments in the one form that every runner parses as we do: options first, each joined to its
// value where possible, then the positional words.
func (b *binding) words() ([]string, error) {
	var options, positional []string
	var skipped []wire.Parameter
	for i, p := range b.parameters {
		values := b.values[i]
		if err := b.check(p, values); err != nil {
			return nil, err
		}
		switch {
		case isOption(p):
			for _, value := range values {
				options = append(options, spellOption(p, value)...)
			}
		case len(values) == 0:
			skipped = append(skipped, p)
		default:
			for _, s := range skipped {
				if s.Default == nil {
					return nil, b.invalid("%s comes before %s and has no literal default, so it must be given too", s.Name, p.Name)
				}
				positional = append(positional, *s.Default)
			}
			skipped = nil
			positional = append(positional, values...)
		}
	}
	if b.task.EndOptions && slices.ContainsFunc(positional, func(word string) bool { return strings.HasPrefix(word, "-") }) {
		options = append(options, "--")
	}
	for _, word := range b.task.Reserved {
		if slices.Contains(positional, word) {
			return nil, wire.Errorf(wire.UnsafeArgument, "task %s cannot take the argument %q: %s would read it as its own", b.task.Name, word, b.task.Runner)
		}
	}
	return slices.Concat(options, positional), nil
}

func spellOption(p wire.Parameter, value string) []string {
	switch {
	case p.Switch && p.Long != "":
		return []string{"--" + p.Long}
	case p.Switch:
		return []string{"-" + p.Short}
	case p.Long != "":
		return []string{"--" + p.Long + "=" + value}
	}
	return []string{"-" + p.Short, value}
}

func (b *binding) check(p wire.Parameter, values []string) error {
	switch {
	case len(values) == 0 && p.Required:
		return b.invalid("%s is required", p.Name)
	case len(values) > 1 && !p.Variadic:
		return b.invalid("%s takes one value, not %d", p.Name, len(values))
	case p.Switch:
		return nil
	}
	for _, value := range values {
		switch {
		case !utf8.ValidString(value):
			return b.invalid("%s is not valid UTF-8", p.Name)
		case b.task.Runner == wire.CommandRunner: // No script is made of its arguments, so they may have several lines.
			if strings.ContainsRune(value, 0) {
				return b.invalid("%s holds a NUL, which no program takes: pass such text in a file", p.Name)
			}
		case strings.ContainsAny(value, "\r\n\x00"):
			return b.invalid("%s holds a line break or NUL, which no argument may: pass such text as content or in a file", p.Name)
		case len(p.Choices) > 0 && !slices.Contains(p.Choices, value):
			return b.invalid("%s must be one of %s, not %.40q", p.Name, strings.Join(p.Choices, ", "), value)
		case p.Long == "" && p.Short != "" && strings.HasPrefix(value, "-"):
			return b.invalid("the value of -%s cannot start with a dash", p.Short)
		}
	}
	return nil
}

// invalid reports a mistake together with the way to call the task.
func (b *binding) invalid(format string, args ...any) error {
	usage := []string{b.task.Name}
	for _, p := range b.parameters {
		word := p.Name
		switch {
		case isOption(p) && p.Long == p.Name && p.Switch:
			word = "--" + p.Long
		case isOption(p) && p.Switch:
			word = spellOption(p, "")[0] + " (" + p.Name + ")"
		case isOption(p):
			word = strings.Join(spellOption(p, p.Name), " ")
		}
		if p.Variadic {
			word += "..."
		}
		if !p.Required {
			word = "[" + word + "]"
		}
		usage = append(usage, word)
	}
	if len(usage) == 1 {
		usage = append(usage, "(no arguments)")
	}
	err := wire.Errorf(wire.InvalidArgument, format, args...)
	err.Message = "task " + b.task.Name + ": " + err.Message + "\nUsage: " + strings.Join(usage, " ")
	return err
}
