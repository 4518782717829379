package wire

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/runclerk/runclerk/events"
)

// The queries: what a front end asks the orchestrator about. None changes anything.
const (
	OpHello    Op[Greeting, Hello]      = "hello"
	OpStatus   Op[None, Status]         = "status"
	OpProject  Op[Source, ProjectInfo]  = "project"
	OpList     Op[Source, Listing]      = "list"
	OpReview   Op[Source, Review]       = "review"
	OpMise     Op[MiseQuery, Bytes]     = "mise"
	OpLook     Op[Look, View]           = "look"
	OpLast     Op[Scope, string]        = "last" // replies with the id of the caller's own newest execution
	OpTimeline Op[Look, Timeline]       = "timeline"
	OpFrames   Op[ReadFrames, Messages] = "frames"
	OpHistory  Op[Filter, HistoryPage]  = "history"
	OpNotices  Op[Filter, NoticePage]   = "notices"
)

// A Build identifies a runclerk binary.
type Build struct {
	Version  string    `json:"version"`
	Protocol int       `json:"protocol"`
	Time     time.Time `json:"time"` // when the file was made or installed
}

// Hello is the first thing that a front end learns of a daemon.
type Hello struct {
	Build Build `json:"build"`
	PID   int   `json:"pid"`
	// AgeMS is how long this orchestrator has served: it never saw a request sent before that.
	AgeMS int64    `json:"age_ms"`
	Node  string   `json:"node,omitempty"`
	You   Identity `json:"you"`
}

// Status describes a running daemon.
type Status struct {
	Hello
	Home      string      `json:"home"` // the data directory, which only its owner is told
	StartedAt time.Time   `json:"started_at"`
	Log       events.Head `json:"log"`
	Load

	LogBytes      uint64          `json:"log_bytes"`
	OutputBytes   uint64          `json:"output_bytes"`
	OutputBudget  uint64          `json:"output_budget"`
	SnapshotBytes uint64          `json:"snapshot_bytes"`
	SnapshotUsage []SnapshotUsage `json:"snapshot_usage,omitempty"`
	// Unindexed counts the changes that the read model holds only in memory.
	Unindexed int `json:"unindexed"`
	// CheckpointAgeMS is how long ago a signed checkpoint last covered the whole log.
	CheckpointAgeMS int64 `json:"checkpoint_age_ms"`
	Health
	// Fault repeats the first blocking problem.
	Fault *Error `json:"fault,omitempty"`
}

// Local reports whether the caller owns the data directory, and so may name folders of that machine.
func (s Status) Local() bool { return s.Home != "" }

// Err returns an error with a line for each problem, or nil if there is none.
func (s Status) Err() error {
	if len(s.Problems) == 0 && s.Fault != nil { // An older server says no more than that.
		return s.Fault
	}
	var lines []error
	for _, problem := range s.Problems {
		lines = append(lines, Errorf(problem.Code, "%s", problem.Message))
	}
	return errors.Join(lines...)
}

// Load counts the open executions of the projects that the caller may see.
type Load struct {
	Awaiting int `json:"awaiting_approval"`
	Queued   int `json:"queued"`
	Running  int `json:"running"`
	// OldestWaitMS is how long the longest-queued execution has been ready to start.
	OldestWaitMS int64        `json:"oldest_wait_ms"`
	Workers      []WorkerInfo `json:"workers"`
}

// WeakestSandbox returns the weakest level at which any connected worker runs tasks.
func (s Status) WeakestSandbox() events.Level {
	level := events.SandboxFull
	for _, w := range s.Workers {
		if level != events.SandboxOff && w.Sandbox != events.SandboxFull {
			level = w.Sandbox
		}
	}
	return level
}

// WorkerInfo describes one connected worker.
type WorkerInfo struct {
	Name    string       `json:"name"`
	Slots   int          `json:"slots"`
	Busy    int          `json:"busy"`
	Sandbox events.Level `json:"sandbox"`
	Pool    string       `json:"pool,omitempty"`
}

// ProjectInfo says where a project is and whether its tasks can run.
type ProjectInfo struct {
	Project  string `json:"project"`
	Workdir  string `json:"workdir"`
	Justfile string `json:"justfile"`
	Mode     string `json:"mode"`
	Trusted  bool   `json:"trusted"`
	Snapshot string `json:"snapshot,omitempty"`
	// Waiting is set if work goes on although the config is not trusted as it is now. It says what waits for a review.
	Waiting  string `json:"waiting,omitempty"`
	ExecOpen bool   `json:"exec_open,omitempty"` // shell commands can run
}

// A Listing holds the tasks that the caller may run, and no others.
type Listing struct {
	ProjectInfo
	Tasks    []ListedTask `json:"tasks"`
	Problems []string     `json:"problems,omitempty"`
}

// A ListedTask is a task as a caller sees it.
type ListedTask struct {
	Name        string   `json:"name"` // what to ask for: qualified if both runners have it
	Description string   `json:"description"`
	Parameters  []Input  `json:"parameters"`
	Groups      []string `json:"groups"`
	Runner      string   `json:"runner"`
	Aliases     []string `json:"aliases,omitempty"`
	Approval    bool     `json:"needs_approval,omitempty"`
	NeedsReview bool     `json:"needs_review,omitempty"` // it was edited, and cannot run until it is trusted again
}

// An Input is a [Parameter] as a caller sees it.
type Input struct {
	Name     string   `json:"name"`
	Help     string   `json:"help,omitempty"`
	Required bool     `json:"required"`
	Variadic bool     `json:"variadic,omitempty"`
	Default  *string  `json:"default,omitempty"`
	Choices  []string `json:"choices,omitempty"`
	Flag     string   `json:"flag,omitempty"` // such as --release; empty for a positional one
	Switch   bool     `json:"switch,omitempty"`
}

// NoOpenTasks is said in place of an empty list of tasks.
const NoOpenTasks = `no task is open to agents: put a line such as allow = ["build", "test"] at the top of ` + PolicyFile +
	", or [group('allow-agent')] above a recipe; then run `runclerk trust`"

// OrSetup follows [NoOpenTasks] where shell commands are closed too.
const OrSetup = ". Or run `runclerk setup`, which opens shell commands and proposes tasks"

// A Review is what a person reads before they trust a project.
type Review struct {
	ProjectInfo
	Config string `json:"config"`
	// Changes holds the files that need trust, and Files those that do not: data files, or all if it is trusted.
	Changes Changes       `json:"changes"`
	Files   []events.File `json:"files"`
	// Changed is set if the project was trusted before; Changes are then since that time.
	Changed  bool           `json:"changed,omitempty"`
	Tasks    []ReviewedTask `json:"tasks"`
	Runners  []Runner       `json:"runners"`
	Hidden   int            `json:"hidden"` // tasks that stay closed to agents
	Defaults events.Grants  `json:"defaults"`
	Install  events.Grants  `json:"install"`
	Exec     *ReviewedTask  `json:"exec,omitempty"` // the terms of shell commands, if trust would open them
	Problems []string       `json:"problems,omitempty"`
	// NetworkSet reports whether runclerk.toml has any network key.
	NetworkSet bool `json:"network_set,omitempty"`
}

// A ReviewedTask is one task that trust would open to agents.
type ReviewedTask struct {
	ListedTask
	Grants      events.Grants `json:"grants"`
	Concurrency []string      `json:"concurrency,omitempty"`
	Pool        string        `json:"pool,omitempty"`
	Warnings    []string      `json:"warnings,omitempty"`
}

// A MiseView is one of the things that mise can be asked about a project.
type MiseView string

// The views.
const (
	ViewTools       MiseView = "tools"
	ViewAllTools    MiseView = "tools?include_inactive=true"
	ViewTasks       MiseView = "tasks"
	ViewEnv         MiseView = "env"
	ViewConfig      MiseView = "config"
	ViewCommands    MiseView = "commands"
	ViewAllCommands MiseView = "commands?include_hidden=true"
)

// OfProject reports whether a view depends on a project. The others describe mise itself.
func (v MiseView) OfProject() bool { return v != ViewCommands && v != ViewAllCommands }

// A MiseQuery asks for one view, as JSON text.
type MiseQuery struct {
	Source Source   `json:"source"`
	View   MiseView `json:"view"`
}

// A Scope narrows executions down to a project, or to one worktree's root folder. A zero field allows any.
type Scope struct {
	Project string `json:"project,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// ShellDir is the root of Dir's shell commands, which may lie above it. Its executions count too.
	ShellDir string `json:"shell_dir,omitempty"`
	// Session narrows them further, unless that leaves none.
	Session string `json:"session,omitempty"`
}

// A Filter selects executions or notices, newest first. Zero fields select everything.
type Filter struct {
	Statuses []events.Status `json:"statuses,omitempty"`
	Types    []events.Type   `json:"types,omitempty"` // of notices
	Task     string          `json:"task,omitempty"`
	Actor    string          `json:"actor,omitempty"`
	Project  string          `json:"project,omitempty"`
	Session  string          `json:"session,omitempty"` // its id, or a unique prefix
	Since    time.Time       `json:"since,omitzero"`
	Until    time.Time       `json:"until,omitzero"`
	// At gives each execution as it stood then, and leaves out later ones.
	At     time.Time `json:"at,omitzero"`
	Before uint64    `json:"before,omitempty"` // the Next of the previous page
	Limit  int       `json:"limit"`            // at most MaxPage
}

// MaxPage is the most rows in one page.
const MaxPage = 1000

// A HistoryPage holds encoded [Record] summaries.
type HistoryPage struct {
	Records []json.RawMessage `json:"records"`
	Next    uint64            `json:"next,omitempty"` // zero on the last page
}

// A NoticePage holds the stored lines of events that belong to no execution, such as refusals
// and changes of trust.
type NoticePage struct {
	Lines []json.RawMessage `json:"lines"`
	Next  uint64            `json:"next,omitempty"`
}

// A Timeline is an execution with the stored lines that it was folded from.
type Timeline struct {
	View
	Lines []json.RawMessage `json:"lines"`
	// Trust is the stored line of the event under which it was admitted.
	Trust json.RawMessage `json:"trust,omitempty"`
}
