package misefile

import (
	"slices"

	"github.com/runclerk/runclerk/events/lazy"
)

// Environment is the part of a file that mise may fill from variables before it fills in templates.
// The tasks' own scripts are no part of it.
type Environment struct {
	Texts []string
	// SetsArguments is set if a usage spec may take an argument from a variable.
	SetsArguments bool
}

var envWord = lazy.Regexp(`\benv\b`)

func (e *Environment) addUsage(spec string) {
	if envWord().MatchString(spec) {
		e.Texts, e.SetsArguments = append(e.Texts, spec), true
	}
}

// add takes each text in a TOML value that lies below env, vars or usage, at whatever depth.
func (e *Environment) add(value any, keys ...string) {
	switch value := value.(type) {
	case table:
		for key, inner := range value {
			e.add(inner, append(keys, key)...)
		}
	case []any:
		for _, inner := range value {
			e.add(inner, keys...)
		}
	case string:
		if slices.Contains(keys, "usage") {
			e.addUsage(value)
		}
		if slices.Contains(keys, "env") || slices.Contains(keys, "vars") {
			e.Texts = append(e.Texts, value)
		}
	}
}
