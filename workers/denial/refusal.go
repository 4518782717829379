package denial

import (
	"path/filepath"

	"github.com/runclerk/runclerk/events"
)

// A Refusal is a change to the project that the sandbox was seen to stop.
type Refusal struct {
	Cause Cause
	// Path is relative to the project's root. So is Entry, the protected file or folder that holds it.
	Path, Entry string
}

// A Cause says why a path may not be changed.
type Cause int

// The causes.
const (
	Protected  Cause = iota + 1 // the user's tools run or obey it
	Repository                  // it is in the project's own .git
	Trusted                     // it defines tasks
	Awaited                     // a runner loads it, and tasks overlap
	HostPipe
)

func (s Scene) refusal(r Refusal) finding {
	f := finding{Denial: events.Denial{Kind: "write", Target: filepath.Join(s.Root, r.Path)}}
	switch r.Cause {
	case Protected:
		f.Why, f.entry = "git, an editor or an agent's client would run or obey it outside the sandbox", r.Entry
	case Repository:
		f.Kind, f.value = "git", `"write"`
	case Trusted:
		f.Why = "it defines tasks, so it stays as it was trusted; change it outside a task"
	case Awaited:
		f.Why = "just or mise loads it, and another task of the project was running; run this one alone"
	case HostPipe:
		f.Why, f.entry = "it is a named pipe that a program outside the sandbox may be reading", r.Path
	}
	if s.Requested.Grants.GitWrite && (r.Cause == Protected || r.Cause == Trusted) {
		f.Why += ". If git tried to, it changed only the other files: see `git status`"
	}
	return f
}
