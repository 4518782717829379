// Package quoting decides whether a caller's values stay text in the scripts of a task.
//
// A runner pastes values into a script before any shell reads it. [Compare] takes the scripts as
// the runner expanded them, once for the values and once for harmless stand-ins, and requires that
// they differ in literal text alone. [Follow] then looks at what a script does with that text, and
// with the variables that hold a value. The package runs nothing and knows no runner.
package quoting

import (
	"path"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A Value is an argument or a content entry that is not plain.
type Value struct {
	Name    string // of its parameter, or of its variable if it is content
	Content bool
	Text    string
}

// StandIn returns the text with a letter in place of each special character. It keeps the rest, so
// that a template's test of a prefix or an extension has the same outcome for both.
func StandIn(text string) string {
	return strings.Map(func(r rune) rune {
		if wire.IsSpecial(r) {
			return 'q'
		}
		return r
	}, text)
}

// ContentVariables returns the variables that hold content, as in [Script.Variables].
func ContentVariables(values []Value) map[string]string {
	variables := map[string]string{}
	for _, v := range values {
		if v.Content {
			variables[v.Name] = v.Name
		}
	}
	return variables
}

// A Refusal says why a value may not stay text.
type Refusal struct {
	Name  string // the value's; empty if the cause does not tell which
	Cause string
	// Characters are those that are at fault. If it is empty, any special one is.
	Characters string
	// Arrives is set if the value reaches a command intact and that command is unsafe with it, so quoting would not
	// help.
	Arrives bool
	// Executes is set if the task is written to run the value. No quoting helps then either.
	Executes bool
}

func (r *Refusal) Error() string { return r.Cause }

// A Script is one program text.
type Script struct {
	Interpreter []string // nil if it is not known
	Text        string
	// Variables maps each variable that holds a value to that value's name.
	Variables map[string]string

	pasted []span // in order
}

// Positional stands for $1, $2, $@ and the like in [Script.Variables].
const Positional = "@"

// A span is a part of a script's text that is made from a value.
type span struct {
	start, end int
	name       string
}

// Paste appends a word that stands for the named value. It is for an outline: a script as it is
// written, which shows where a value goes although no runner has expanded it.
func (s *Script) Paste(name string) {
	const word = "VALUE"
	s.pasted = append(s.pasted, span{len(s.Text), len(s.Text) + len(word), name})
	s.Text += word
}

// Unknown stands in a script for text that holds no value and is not known, such as a command's output.
const Unknown = "UNKNOWN"

// IsShell reports whether a command line starts a shell that quotes as POSIX says.
func IsShell(command []string) bool {
	// An argument with a space may be a script of its own, which passes the text on to anything.
	hasScript := slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, " ") })
	return !hasScript && slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, programOf(command))
}

func programOf(command []string) string {
	for _, word := range command {
		if name := path.Base(word); name != "env" && word != "-S" {
			return name
		}
	}
	return ""
}

// Shebang returns the interpreter that a script's first line names, or nil.
func Shebang(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	if command, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(command)
	}
	return nil
}

// Quote returns the text as one word of a shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
