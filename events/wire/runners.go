package wire

import (
	"slices"
	"strings"
)

// This file holds what clients and the orchestrator must know of the runners' variables. They
// cannot ask a runner, whose package only workers import.

// configVariables choose among a project's config files, by plain names. So they follow the project
// to a team's workers, and whoever trusts it or approves an execution must see them.
var configVariables = []string{"MISE_ENV"}

// ConfigVariables returns the names of the variables that choose among a project's config files.
func ConfigVariables() []string { return slices.Clone(configVariables) }

// ConfigChoice returns only the [ConfigVariables]. One that is not set is there too, and empty.
func (e Env) ConfigChoice() Env {
	choice := Env{}
	for _, name := range configVariables {
		choice[name] = e[name]
	}
	return choice
}

// runnerVariables tell a runner where its files are. They go with every local command.
var runnerVariables = slices.Concat(configVariables, []string{"MISE_DATA_DIR", "MISE_CONFIG_DIR"})

// SteersRunner reports whether a variable changes what a runner trusts and runs.
// No policy may pass such a variable to a task.
func SteersRunner(name string) bool {
	return name == "CI" || strings.HasPrefix(name, "JUST_") || strings.HasPrefix(name, "MISE_") && !strings.HasSuffix(name, "_TOKEN")
}
