package machine

import (
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// showOutside adds to a shell's call the config beyond the project that a person has trusted, such as a
// justfile's import. A file that has changed since, or that a symlink leads to, stays out of sight.
func showOutside(call runner.Call, trusted []events.File) runner.Call {
	for _, f := range trusted {
		content, _, err := new(files.Watch).Read(f.Path)
		if err == nil && events.Hash(content) == f.Digest && files.Real(f.Path) == f.Path {
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: f.Path})
		}
	}
	return call
}
