package sandbox

import "github.com/runclerk/runclerk/events"

// A Backend says what one way of confining a command can do. Callers ask for the ability that they
// need and never name a level, so that another backend, such as one for macOS, changes only this package.
type Backend struct {
	// Confines says that a command reaches only the files and the network that it is given.
	Confines bool
	// RemapsPaths says that a [Mount] can show a folder at another path, and that /tmp is private.
	RemapsPaths bool
	// ProtectsFiles says that pins, a [Guard] and read-only mounts hold inside a writable folder.
	ProtectsFiles bool
	// PrivateLoopback says that a command's loopback interface is its own, and not the host's.
	PrivateLoopback bool
}

// BackendOf returns what the backend of a level can do.
func BackendOf(level events.Level) Backend {
	switch level {
	case events.SandboxOff:
		return Backend{}
	case events.SandboxFull:
		return Backend{Confines: true, RemapsPaths: true, ProtectsFiles: true, PrivateLoopback: true}
	}
	return Backend{Confines: true}
}
