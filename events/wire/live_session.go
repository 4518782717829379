package wire

import (
	"time"

	"github.com/runclerk/runclerk/events"
)

// A Holder is a process on the caller's machine that keeps a session alive. The zero Holder is none.
type Holder struct {
	PID int `json:"pid"`
	// Started tells it from a later process with the same id. Its unit is the system's.
	Started uint64 `json:"started"`
	// Namespace names the process namespace in which PID has its meaning, on a system that has those.
	Namespace string `json:"namespace,omitempty"`
}

// A LiveSession is a session whose sandbox exists on a worker.
type LiveSession struct {
	Name      string    `json:"name"`
	Dir       string    `json:"dir"` // the worktree
	TempDir   string    `json:"temp_dir"`
	Started   time.Time `json:"started"`
	LastUsed  time.Time `json:"last_used"`
	Processes int       `json:"processes"` // of its running commands, and those left in the background
}

// A SharedSandbox lets an execution run in its session's sandbox.
type SharedSandbox struct {
	Grants events.Grants `json:"grants"` // of [exec], which bound all that runs there
	Holder Holder        `json:"holder,omitzero"`
}

// OpNarrowSessions is asked of the worker that has the machine's own folders.
const OpNarrowSessions Op[NarrowSessions, None] = "narrow-sessions"

// NarrowSessions says what [exec] grants now, so that what runs in a session with more can be ended.
type NarrowSessions struct {
	Project string         `json:"project"`
	Dir     string         `json:"dir,omitempty"`  // one worktree, or empty for all
	Exec    *events.Grants `json:"exec,omitempty"` // nil if shell commands are closed
	// Running lists the project's executions that had started by then. One may not have reached its session yet.
	Running []string `json:"running,omitempty"`
}
