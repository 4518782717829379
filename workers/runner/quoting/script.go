// Package quoting decides which values of a task's parameters provably stay text in its scripts.
//
// A runner pastes values into a script before any shell reads it, so the script is parsed with a
// placeholder for each, and judged by where the placeholders land. Whatever is not understood gets
// the strictest rule. The package runs nothing and knows no runner.
package quoting

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A Use is what a task does with one parameter. The zero Use admits any text.
type Use struct {
	Strict bool   // only plain words stay text
	Except string // otherwise, the characters that would not
	Runs   bool   // the value is executed, whatever its characters
	// Forwarded means that the value is an argument of another runner's task, where a surplus
	// word would name a further task.
	Forwarded bool
}

// Free reports whether any text stays text.
func (u Use) Free() bool { return u == Use{} }

// Executes reports whether the parameter lets its caller choose what runs.
func (u Use) Executes() bool { return u.Runs || u.Forwarded }

// Rule returns the rule that follows from the use. Fix is the advice for one that restricts.
func (u Use) Rule(fix string) wire.Rule {
	switch {
	case u.Runs || u.Forwarded:
		return wire.Rule{} // no change of quoting would help
	case u.Strict:
		return wire.Rule{Fix: fix}
	case u.Except != "":
		return wire.Rule{AnyText: true, Except: u.Except, Fix: fix}
	}
	return wire.Rule{AnyText: true}
}

// Uses maps parameter names to what is done with them.
type Uses map[string]Use

// Add records one more use of each of the parameters.
func (us Uses) Add(use Use, parameters ...string) {
	for _, name := range parameters {
		sum := us[name]
		sum.Strict = sum.Strict || use.Strict || use.Runs || use.Forwarded
		sum.Runs = sum.Runs || use.Runs
		sum.Forwarded = sum.Forwarded || use.Forwarded
		for _, r := range use.Except {
			if !strings.ContainsRune(sum.Except, r) {
				sum.Except += string(r)
			}
		}
		us[name] = sum
	}
}

// A Form is the way in which a runner pastes a value.
type Form int

// The forms.
const (
	Raw      Form = iota // as it is
	Quoted               // as one word in single quotes
	Computed             // changed in a way that we do not follow
)

// Positional stands for $1, $2, $@ and the like in [Script.Variables].
const Positional = "@"

// The placeholders are valid in a shell variable's name, so that "$" before one shows in the parse.
const (
	holePrefix  = "RUNCLERK_HOLE_"
	unknownWord = "RUNCLERK_UNKNOWN_"
)

// A Script is one program text, put together piece by piece. The zero Script is empty.
type Script struct {
	// Variables maps each shell variable that carries parameters to their names.
	Variables map[string][]string

	text  strings.Builder
	holes []hole
	// adrift is set once text of unknown shape may have opened a quote.
	adrift bool
}

type hole struct {
	parameters []string
	form       Form
	adrift     bool
}

// Text appends literal text.
func (s *Script) Text(text string) {
	s.adrift = s.adrift || strings.Contains(text, holePrefix)
	s.text.WriteString(text)
}

// Word appends text that is not known, but holds no parameter and nothing that a shell acts on.
func (s *Script) Word() { s.text.WriteString(unknownWord) }

// Unknown appends text that holds no parameter, and may be anything else.
func (s *Script) Unknown() {
	s.Word()
	s.Adrift()
}

// Adrift says that the text from here on may not be exactly what the shell gets.
func (s *Script) Adrift() { s.adrift = true }

// Paste appends a value that is made from the parameters.
func (s *Script) Paste(form Form, parameters ...string) {
	// An empty value would let these act on what follows it.
	if text := s.text.String(); strings.HasSuffix(text, `\`) || strings.HasSuffix(text, "$") {
		s.adrift = true
	}
	placeholder := holePrefix + strconv.Itoa(len(s.holes)) + "_"
	if form == Quoted {
		placeholder = "'" + placeholder + "'"
	}
	s.text.WriteString(placeholder)
	s.holes = append(s.holes, hole{parameters, form, s.adrift})
	s.adrift = s.adrift || form == Computed
}

// Judge adds the script's uses of parameters to uses, given the command that interprets it.
func (s *Script) Judge(interpreter []string, uses Uses) {
	if len(s.holes) == 0 && len(s.Variables) == 0 {
		return
	}
	if IsShell(interpreter) && s.judgeShell(uses) {
		return
	}
	for _, h := range s.holes {
		uses.Add(Use{Strict: true}, h.parameters...)
	}
	if IsShell(interpreter) {
		for _, parameters := range s.Variables {
			uses.Add(Use{Strict: true}, parameters...)
		}
	}
}

// IsShell reports whether a command line starts a shell that quotes as POSIX says.
func IsShell(command []string) bool {
	if len(command) > 0 && path.Base(command[0]) == "env" {
		command = command[1:]
		if len(command) > 0 && command[0] == "-S" {
			command = command[1:]
		}
	}
	return len(command) > 0 && slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, path.Base(command[0]))
}

// Shebang returns the interpreter that a script's first line names, or nil.
func Shebang(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	if command, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(command)
	}
	return nil
}
