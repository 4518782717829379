package denial

import (
	"path/filepath"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// A Refusal is a change to the project that the sandbox was seen to stop, or that was found after it was made.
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
	LinkForFolder // a symlink in place of a folder that git tracks
	Unignored     // it is exempt for being ignored, and a .gitignore now says otherwise
	Policy        // it is one of runclerk's own files
)

func (s Scene) refusal(r Refusal) finding {
	f := finding{Denial: events.Denial{Kind: "write", Target: filepath.Join(s.Root, r.Path)}}
	switch r.Cause {
	case Protected:
		f.Why, f.entry = "git, an editor or an agent's client would run or obey it outside the sandbox", r.Entry
		if protected.Governed(r.Entry) != "." {
			f.Why += ". A build's folder is exempt if a tracked .gitignore ignores it"
		}
	case Repository:
		f.Kind, f.value = "git", `"write"`
	case Trusted:
		f.Why = "it defines tasks, so it stays as it was trusted; change it outside a task"
	case Policy:
		f.Why = "it says what may run, so only a person changes it"
	case Awaited:
		f.Why = "just or mise loads it, and another task of the project was running; try again once that has ended"
	case HostPipe:
		f.Why, f.entry = "it is a named pipe that a program outside the sandbox may be reading", r.Path
	case LinkForFolder:
		f.Why, f.entry = "git tracks it as a folder, and a symlink in its place could bring in settings that your tools would obey", r.Path
	case Unignored:
		f.Why = "your tools would run or obey it, and an edit to a .gitignore has stopped git from ignoring it: undo that edit, or read it before you commit"
	}
	if s.Requested.Grants.GitWrite && (r.Cause == Protected || r.Cause == Trusted) {
		f.Why += ". If git tried to, it changed only the other files: see `git status`"
	}
	return f
}
