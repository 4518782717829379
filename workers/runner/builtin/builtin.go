// Package builtin lists the runners that runclerk comes with. It must hold nothing else: what a
// runner knows belongs in that runner's package.
package builtin

import (
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/just"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

// Runners returns the registry. mise comes first, since it may be what installed the others.
func Runners() runner.Registry { return runner.Registry{mise.Spec(), just.Spec()} }
