package wire

import "github.com/runclerk/runclerk/events"

// MaxCommandBytes bounds the text of a shell command, as Linux does any one argument of a program.
const MaxCommandBytes = 128<<10 - 1

// Exec asks for a shell command.
type Exec struct {
	Submission
	// Command is any bytes but NUL, since a shell takes those.
	Command []byte `json:"command"`
	// Cwd is where it starts: absolute, or relative to the project's root.
	Cwd       string `json:"cwd,omitempty"`
	TimeoutMS int64  `json:"timeout_ms,omitempty"`
	// Attached is set by a caller that waits for it, and sends it as [OpAttach].
	Attached *events.Attached `json:"attached,omitempty"`
	// Shell is set where the command comes from the shell tool of an agent's client.
	Shell *Shell `json:"shell,omitempty"`
}
