package wire

import "strings"

// This file holds what clients and the orchestrator must know of the runners' variables. They
// cannot ask a runner, whose package only workers import.

// runnerVariables tell a runner where its files are. They go with every local command.
var runnerVariables = []string{"MISE_ENV", "MISE_DATA_DIR", "MISE_CONFIG_DIR"}

// SteersRunner reports whether a variable changes what a runner trusts and runs.
// No policy may pass such a variable to a task.
func SteersRunner(name string) bool {
	return name == "CI" || strings.HasPrefix(name, "JUST_") || strings.HasPrefix(name, "MISE_") && !strings.HasSuffix(name, "_TOKEN")
}
