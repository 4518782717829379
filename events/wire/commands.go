package wire

import (
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events"
)

// The commands: what a front end asks the orchestrator to do.
const (
	OpRun     Op[Run, View]           = "run"
	OpInstall Op[Install, View]       = "install"
	OpRerun   Op[Rerun, View]         = "rerun"
	OpCancel  Op[Look, View]          = "cancel"
	OpApprove Op[Approve, View]       = "approve"
	OpReject  Op[Look, View]          = "reject"
	OpTrust   Op[Trust, ProjectInfo]  = "trust"
	OpUntrust Op[Source, ProjectInfo] = "untrust"
	OpStop    Op[Stop, bool]          = "stop" // replies whether it stops now
)

// A Source says where a project's files are, and how the caller sees them.
type Source struct {
	// Dir is absolute. The project is the nearest root at or above it.
	Dir string `json:"dir"`
	// Chosen makes Dir itself the project if there is no such root, as for one that is yet to be set up.
	Chosen   bool   `json:"chosen,omitempty"`
	Justfile string `json:"justfile,omitempty"` // absolute; replaces the root's own
	Env      Env    `json:"env,omitempty"`      // the travelling variables
	Safe     bool   `json:"safe,omitempty"`     // run no project code at all

	// On a team server the files are a snapshot of the project of this name: the one given, or else
	// the one last pushed. Dir then only says where the caller has them, and Justfile is relative.
	Project  string       `json:"project,omitempty"`
	Naming   *Naming      `json:"naming,omitempty"` // nil unless Project was worked out from a working tree
	Snapshot string       `json:"snapshot,omitempty"`
	Modes    events.Modes `json:"modes,omitempty"`
	Git      events.Git   `json:"git,omitzero"`
	Unsent   []string     `json:"unsent,omitempty"` // config and dotenv files that the snapshot lacks
	Actor    string       `json:"actor,omitempty"`  // set by the orchestrator; workspaces are kept apart by it
	// The orchestrator sets these: about how large a checkout is, and how many files and folders it has.
	Bytes   int64 `json:"bytes,omitempty"`
	Entries int64 `json:"entries,omitempty"`
}

// A Naming says how a working tree came by its project's name.
type Naming struct {
	Origin events.Origin `json:"origin"`
	Chosen bool          `json:"chosen,omitempty"` // by a person, in runclerk.toml
}

// A Sourced request names a project's files. Its source is replaced by a snapshot on its way to a team server.
type Sourced interface{ SourceField() *Source }

// SourceField implements [Sourced].
func (s *Source) SourceField() *Source { return s }

// SourceField implements [Sourced].
func (s *Submission) SourceField() *Source { return &s.Source }

// SourceField implements [Sourced].
func (t *Trust) SourceField() *Source { return &t.Source }

// SourceField implements [Sourced].
func (q *MiseQuery) SourceField() *Source { return &q.Source }

// Key is equal for sources that see one project the same way, whichever snapshot of it they have.
func (s Source) Key() string {
	return fmt.Sprintf("%t %t %s %s %s\x00%s\x00%s", s.Safe, s.Chosen, s.Project, s.Actor, s.Dir, s.Justfile, strings.Join(s.Env.List(), "\x00"))
}

// A Submission is what every command that starts work carries.
type Submission struct {
	// ID is the new execution's id. The sender chooses it, so that sending again after a lost
	// connection cannot start a second execution.
	ID     string `json:"id"`
	Key    string `json:"key,omitempty"` // the caller's own idempotency key
	Client string `json:"client,omitempty"`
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
