package events

import "time"

// A Level says how strongly a process is confined.
type Level string

// The sandbox levels. Anything but SandboxFull is a person's choice.
const (
	SandboxFull     Level = "full"
	SandboxLandlock Level = "landlock"
	SandboxOff      Level = "off"
)

// Grants is what one execution may reach beyond its project, as runclerk.toml wrote it.
type Grants struct {
	Network  []string `json:"network,omitempty"` // "registries", "*", "*.host", "host" or "host:port"
	Read     []string `json:"read,omitempty"`    // absolute, under "~/", or relative to the project
	Write    []string `json:"write,omitempty"`
	Env      []string `json:"env,omitempty"`     // names only
	Secrets  []string `json:"secrets,omitempty"` // names only
	Listen   []uint16 `json:"listen,omitempty"`
	Sockets  []string `json:"sockets,omitempty"`
	GitWrite bool     `json:"git_write,omitempty"`
	// Unconfined turns the sandbox off for this execution.
	Unconfined bool   `json:"unconfined,omitempty"`
	Limits     Limits `json:"limits"`

	// These two mark the entries that nobody has reviewed, and that are granted for lying within a trusted one.

	// PublicOnly lists those of Network that reach only public addresses, as a wildcard does.
	PublicOnly []string `json:"public_only,omitempty"`
	// Beneath maps a path to the one above it. It is left out if it would reach anything that that one does not.
	Beneath map[string]string `json:"beneath,omitempty"`
}

// Limits bounds one execution. Zero means no limit.
type Limits struct {
	TimeoutMS   int64 `json:"timeout_ms,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	Processes   int64 `json:"processes,omitempty"`
	TempBytes   int64 `json:"temp_bytes,omitempty"`
	OutputBytes int64 `json:"output_bytes,omitempty"`
}

// Timeout returns TimeoutMS as a duration.
func (l Limits) Timeout() time.Duration { return time.Duration(l.TimeoutMS) * time.Millisecond }

// A Limit names the bound that ended an execution. Each is also its key in runclerk.toml.
type Limit string

// The limits that can end an execution. The output limit only drops the middle of the output.
const (
	LimitTimeout   Limit = "timeout"
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitTemp      Limit = "temp"
)

// A Denial is something that the sandbox refused an execution.
type Denial struct {
	Kind   string `json:"kind"`   // the key of runclerk.toml that governs it: "network", "read", "memory"...
	Target string `json:"target"` // the host, path or amount
	// Likely marks a denial that was inferred from the task's error output, not observed.
	Likely bool `json:"likely,omitempty"`
	// Why says why it is refused, where that is not simply for want of a grant.
	Why string `json:"why,omitempty"`
	// Grant is the text to put in runclerk.toml, table header included. It is empty when no
	// setting would help.
	Grant string `json:"grant,omitempty"`
}

// String says what was refused and how to grant it.
func (d Denial) String() string {
	text := "denied: " + d.Kind + " " + d.Target
	if d.Likely {
		text = "likely " + text
	}
	if d.Why != "" {
		text += " (" + d.Why + ")"
	}
	if d.Grant == "" {
		return text + "; no setting grants this"
	}
	if d.Kind == string(LimitTimeout) {
		text += "; if the call set that limit, ask again with a longer one"
	}
	return text + "; to grant it, have a person put this in runclerk.toml (if the table is there already, only the second line, " +
		"in place of any with that key) and run `runclerk trust`:\n" + d.Grant
}

// A Host is a network destination that an execution asked for.
type Host struct {
	Address     string `json:"address"` // host:port
	Allowed     bool   `json:"allowed"`
	Connections int    `json:"connections"`
}

// Usage is what an execution's whole process tree consumed.
type Usage struct {
	CPUMS           int64 `json:"cpu_ms"`
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}
