package wire

// The commands: what a front end asks the orchestrator to do.
const (
	OpRun     Op[Run, View]           = "run"
	OpExec    Op[Exec, View]          = "exec"
	OpInstall Op[Install, View]       = "install"
	OpRerun   Op[Rerun, View]         = "rerun"
	OpCancel  Op[Look, View]          = "cancel"
	OpApprove Op[Approve, View]       = "approve"
	OpReject  Op[Look, View]          = "reject"
	OpTrust   Op[Trust, ProjectInfo]  = "trust"
	OpUntrust Op[Source, ProjectInfo] = "untrust"
	OpStop    Op[Stop, bool]          = "stop" // replies whether it stops now
)

// A Submission is what every command that starts work carries.
type Submission struct {
	// ID is the new execution's id. The sender chooses it, so that sending again after a lost
	// connection cannot start a second execution.
	ID     string `json:"id"`
	Key    string `json:"key,omitempty"` // the caller's own idempotency key
	Client string `json:"client,omitempty"`
	// Session names the conversation that the work is part of. With none, it is a session of its own.
	Session string `json:"session,omitempty"`
	// Holder is the process with whose end the session ends. With none, it ends when it is idle.
	Holder Holder `json:"holder,omitzero"`
	Source Source `json:"source"`
	// Passed answers an EnvNeeded error: each variable asked for, or nil where it is not set.
	Passed map[string]*string `json:"passed,omitempty"`
	// Look shapes the reply, which may wait for the outcome. Its ID is ignored.
	Look Look `json:"look"`
}

// Run asks for a task. It has either Words or Named.
type Run struct {
	Submission
	Task    string              `json:"task"`
	Words   []string            `json:"words,omitempty"`
	Named   map[string][]string `json:"named,omitempty"`
	ByName  bool                `json:"by_name,omitempty"` // made by the run tool, which has its own default timeout
	Content map[string]string   `json:"content,omitempty"`

	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// ContentPrefix starts the name of the variable in which a task gets each content entry.
const ContentPrefix = "TASK_MCP_CONTENT_"

// Install asks for a tool.
type Install struct {
	Submission
	Tool    string `json:"tool"`
	Version string `json:"version,omitempty"`
}

// Rerun asks for an earlier execution's command again, with the same inputs and under today's policy.
type Rerun struct {
	Submission
	Of string `json:"of"`
	// Override lets each variable that the caller has set take the place of the original's.
	Override bool `json:"override,omitempty"`
	// Anyway runs it in spite of a [RerunDiffers] error.
	Anyway bool `json:"anyway,omitempty"`
}

// Trust accepts the config that a person has just reviewed.
type Trust struct {
	Source Source `json:"source"`
	Config string `json:"config"` // the digest that they were shown
	// All is set if they were also shown every page of what the review left out.
	All bool `json:"all,omitempty"`
}

// Stop asks the daemon to exit.
type Stop struct {
	// WhenIdle lets queued and running work finish first, and returns at once.
	WhenIdle bool `json:"when_idle,omitempty"`
}
