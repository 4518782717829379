package wire

import (
	"time"

	"github.com/runclerk/runclerk/events"
)

// What a worker asks of the orchestrator.
const (
	OpClaim  Op[Claim, Lease] = "claim"
	OpOutput Op[Bytes, None]  = "output" // one frame
	OpNeed   Op[Need, None]   = "need"
	OpFinish Op[Report, None] = "finish"
)

// What the orchestrator asks of a worker.
const (
	OpAssign  Op[Assignment, None]    = "assign"
	OpPing    Op[None, None]          = "ping"
	OpHalt    Op[Lease, None]         = "halt"
	OpInspect Op[Inspect, Inspection] = "inspect"
	OpAskMise Op[AskMise, Bytes]      = "ask-mise"
	OpResolve Op[Resolve, Tool]       = "resolve"
	OpPrepare Op[Prepare, Prepared]   = "prepare"

	OpReadUnstored Op[ReadUnstored, Bytes] = "read-unstored"
)

const (
	// ClaimInterval is how often a worker renews its claim.
	ClaimInterval = time.Second
	// LeaseTime is how long a claim lasts. After that the worker's executions are lost.
	LeaseTime = 13 * time.Second
)

// A Claim is a worker's standing request for work, and the heartbeat of all that it runs.
// A slot is claimed again by reporting the end of its execution, with no further message.
type Claim struct {
	Worker   string       `json:"worker"`
	Build    Build        `json:"build"` // a worker of protocol 1 states none
	Instance string       `json:"session"`
	Slots    int          `json:"slots"`             // zero while it drains
	Trouble  string       `json:"trouble,omitempty"` // why it cannot start work, even with free slots
	Pool     string       `json:"pool,omitempty"`
	Sandbox  events.Level `json:"sandbox"`
	Running  []string     `json:"running,omitempty"`
	Denials  []Denied     `json:"denials,omitempty"`
	Ceiling  Ceiling      `json:"ceiling,omitzero"`
	Projects []string     `json:"-"` // those of its token; set by the orchestrator
}

// Denied is what the sandbox has so far refused a running execution.
type Denied struct {
	ID      string          `json:"id"`
	Denials []events.Denial `json:"denials"`
}

// A Lease answers a [Claim].
type Lease struct {
	// Halt lists the executions that the worker must stop: cancelled, or no longer its own.
	Halt []string `json:"halt,omitempty"`
	// Assigned counts the executions that, according to the log, are running on the worker.
	Assigned int `json:"assigned,omitempty"`
	// Protocol is the orchestrator's. In a cluster it can change with the leader.
	Protocol int `json:"protocol,omitempty"`
}

// An Assignment tells a worker to start an execution. It may arrive more than once.
type Assignment struct {
	ID        string            `json:"id"`
	Requested *events.Requested `json:"requested"`
	Sandbox   events.Level      `json:"sandbox"`
	Inputs    Inputs            `json:"inputs"`
}

// Inputs holds the values that an execution needs and the log must not hold.
type Inputs struct {
	Source  Source            `json:"source"`
	Passed  Env               `json:"passed,omitempty"`
	Content map[string]string `json:"content,omitempty"`
	// Command is an exec's, as it was typed, and Masked holds the secrets in it. The private store gets neither.
	Command []byte   `json:"command,omitempty"`
	Masked  [][]byte `json:"masked,omitempty"`
	// Shell is that of an exec from a client's own shell tool. It may set secret variables, so it is not stored either.
	Shell *Shell `json:"shell,omitempty"`
	// Shared is nil for an execution that has a sandbox of its own.
	Shared *SharedSandbox `json:"shared,omitempty"`
	// Outside lists the trusted config files beyond the project, for a source that is read for a shell.
	Outside []events.File `json:"outside,omitempty"`
	// Tasks and Unstored are for the review of an execution that needs approval.
	Tasks    []Definition `json:"tasks,omitempty"`
	Unstored Unstored     `json:"unstored,omitzero"`
}

// A Need asks for a tool that a running execution lacks to be installed on its worker.
type Need struct {
	ID       string `json:"id"` // for the install; the worker chooses it, so that it can ask again
	For      string `json:"for"`
	Instance string `json:"session"`
	Tool     string `json:"tool"` // NAME@VERSION
}

// A Report says how an execution ended. All its output has been acknowledged by then.
type Report struct {
	ID       string          `json:"id"`
	Instance string          `json:"session"`
	Finished events.Finished `json:"finished"`
}

// Inspect asks what a project's config is now.
type Inspect struct {
	Source Source `json:"source"`
	// Have is the ID of the caller's copy. If that is current, the reply leaves out Config.
	Have string `json:"have,omitempty"`
	// Trusted is the digest of config that may run code to list its tasks.
	Trusted string `json:"trusted,omitempty"`
	Git     bool   `json:"git,omitempty"`
}

// An Inspection answers [Inspect].
type Inspection struct {
	ID     string         `json:"id"`
	Git    events.Git     `json:"git,omitzero"`
	Config *ProjectConfig `json:"config,omitempty"`
}

// ProjectConfig is everything that defines a project's tasks.
type ProjectConfig struct {
	Project string `json:"project"`
	Root    string `json:"root"`
	// RepoAbove is the top of a repository that holds the project in a subfolder. Tasks can read it all.
	RepoAbove string       `json:"repo_above,omitempty"`
	Digest    string       `json:"digest"`
	Justfile  string       `json:"justfile,omitempty"` // absolute
	Files     []ConfigFile `json:"files"`
	Catalog   Catalog      `json:"catalog"`
	Mode      string       `json:"mode,omitempty"`      // TASK_MCP_MODE in the settings file
	Evaluated bool         `json:"evaluated,omitempty"` // the catalog was made with trust
	// UsersOwn names those of Files that only the user's own settings bring in.
	UsersOwn []string `json:"users_own,omitempty"`
	// Missing lists, by RUNNER:TASK, the tools that must be installed first, as NAME@VERSION.
	Missing map[string][]string `json:"missing,omitempty"`
}

// A ConfigFile is a file with its content. Data files come without it.
type ConfigFile struct {
	events.File
	Content []byte `json:"content,omitempty"`
}

// The config files that are runclerk's own.
const (
	PolicyFile   = "runclerk.toml"
	SettingsFile = ".task-mcp.env"
)

// AskMise is a [MiseQuery] with what policy allows it to show.
type AskMise struct {
	MiseQuery
	Trusted string   `json:"trusted,omitempty"` // as in Inspect; empty in safe mode
	Tasks   []string `json:"tasks,omitempty"`   // the only tasks to show
	Secrets []string `json:"secrets,omitempty"` // variables to mask
}

// Resolve asks which tool and version an install would get.
type Resolve struct {
	Source  Source `json:"source"`
	Trusted string `json:"trusted"`
	Tool    string `json:"tool"`
	Version string `json:"version,omitempty"`
}

// Prepare asks whether an execution could start once approved, and on exactly which files.
type Prepare struct {
	Source  Source   `json:"source"`
	Include []string `json:"include,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
	Store   bool     `json:"store,omitempty"` // the files, for a person to review
}

// Prepared answers [Prepare].
type Prepared struct {
	Tree       string   `json:"tree"`       // the digest of the working tree
	Repository string   `json:"repository"` // the digest of its commit and git settings
	Snapshot   Digest   `json:"snapshot"`   // of the files that the worker has stored; zero if it stored none
	Unstored   Unstored `json:"unstored,omitzero"`
}

// Unstored describes the files that a local approval covers but that are not in the snapshot for its review.
type Unstored struct {
	Files []UnstoredFile `json:"files,omitempty"`
	All   string         `json:"all,omitempty"` // why no file at all was stored
}

// An UnstoredFile was left out of a snapshot, because it may hold credentials or because the tree was too large.
type UnstoredFile struct {
	events.File
	Size    int64 `json:"size"`
	Private bool  `json:"private,omitempty"` // it may hold credentials
}

// ReadUnstored asks for a file's content, if that is still the same.
type ReadUnstored struct {
	Source Source       `json:"source"`
	File   UnstoredFile `json:"file"`
}
