package narrate

import (
	"cmp"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Signature returns a task's name with its parameters.
func Signature(t wire.Recipe) string {
	words := []string{t.Name}
	for _, p := range t.Parameters {
		word := cmp.Or(p.Flag, p.Name)
		if p.Default != nil && !p.Switch {
			word += "=" + wire.Quote(*p.Default)
		} else if p.Flag != "" && !p.Switch {
			word += "=" + strings.ToUpper(p.Name)
		}
		if p.Variadic {
			word += "..."
		}
		if !p.Required {
			word = "[" + word + "]"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// Confinement says what any task can do at a level, before its grants.
func Confinement(level events.Level) string {
	switch level {
	case events.SandboxLandlock:
		return "WARNING: the sandbox level is landlock. A task can write all of the project, .git too. It cannot read your home."
	case events.SandboxOff:
		return "WARNING: the sandbox is off. A task can do all that you can, whatever its grants."
	}
	return "A task can write the project, but not .git or the files above. It cannot read your home."
}

// Granted returns [Grants] on one line.
func Granted(g events.Grants) string {
	return cmp.Or(strings.Join(Grants(g), "; "), "none, and no network")
}
