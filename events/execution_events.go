package events

import "time"

// Requested is an admitted command. It is the durable queue entry, and it holds every input of
// the decision to admit it. The subject of this and the next four events is the execution's id.
type Requested struct {
	Kind    Kind   `json:"kind"`
	Project string `json:"project"`
	Dir     string `json:"dir"`
	Client  string `json:"client,omitempty"`  // the program that asked, as it names itself
	Session string `json:"session,omitempty"` // the conversation that it is part of, if any
	Key     string `json:"key,omitempty"`     // the idempotency key
	Asked   string `json:"asked,omitempty"`   // with a key: the digest of the command, to notice its reuse for another
	RerunOf string `json:"rerun_of,omitempty"`
	For     string `json:"for,omitempty"` // of an install: the execution that found the tool missing

	Task          string   `json:"task"`              // a task's name, a tool's, or "exec"
	Args          []string `json:"args,omitempty"`    // the words given to the task
	Version       string   `json:"version,omitempty"` // of the tool to install, as asked for
	Runner        string   `json:"runner"`
	RunnerVersion string   `json:"runner_version,omitempty"`
	Argv          []string `json:"argv,omitempty"`
	Content       []string `json:"content,omitempty"` // the keys only
	// Cwd is the folder in which a shell command starts: relative to Dir, or absolute if outside it.
	Cwd string `json:"cwd,omitempty"`
	// Attached is set for a shell command that a process waits for.
	Attached *Attached `json:"attached,omitempty"`
	// Text is the digest of the [Text] of a shell command. Masked is set if that has a mask in place of a secret.
	Text   string `json:"text,omitempty"`
	Masked bool   `json:"masked,omitempty"`
	// Inputs names the private record of the values that the log must not hold.
	Inputs string `json:"inputs,omitempty"`

	Config   string `json:"config"`    // the digest of the trusted files
	TrustSeq uint64 `json:"trust_seq"` // the event that trusted them
	// These two are set only if the files were edited since that event, which trusted [exec].
	Unreviewed bool   `json:"unreviewed,omitempty"` // the edits include the task's definition
	Waiting    string `json:"waiting,omitempty"`    // what they would add once reviewed, in words

	DataFiles []File   `json:"data_files,omitempty"`
	Git       Git      `json:"git,omitzero"`
	Grants    Grants   `json:"grants"`
	Include   []string `json:"include,omitempty"` // ignored files that count as part of the working tree

	// Snapshot names the files of a [Requested.Remote] execution, and no other may have one.
	// Dir and Git are then as the caller stated them.
	Snapshot string   `json:"snapshot,omitempty"`
	Unsent   []string `json:"unsent,omitempty"` // config and dotenv files that the snapshot lacks

	Approval    *Approval `json:"approval,omitempty"`
	Needs       []string  `json:"needs,omitempty"`       // executions that must succeed first
	Concurrency []string  `json:"concurrency,omitempty"` // keys, each held by one execution of the project at a time
	Pool        string    `json:"pool,omitempty"`
}

// Approval says why an execution must wait for a person, and what they would approve.
type Approval struct {
	Reason  string    `json:"reason"`
	Tree    string    `json:"tree"`    // the digest of the working tree
	Expires time.Time `json:"expires"` // it must be approved and started by then
	// Repository is the digest of the commit and of git's settings, for an execution in a folder.
	// Earlier versions wrote none, and their Tree was another kind of digest that covered both.
	Repository string `json:"repository,omitempty"`
	// Snapshot is as much of the tree as is stored, for an execution in a folder. On a team server the request names it.
	Snapshot string `json:"snapshot,omitempty"`
}

// Approved lets a waiting execution join the queue.
type Approved struct{}

// Started gives an execution to a worker. The process starts only once this event is durable,
// and no execution ever gets a second one.
type Started struct {
	Worker   string `json:"worker"`
	Instance string `json:"session"` // one life of that worker's process
	Sandbox  Level  `json:"sandbox"`
	// Lane and After locate the output: its frames are on that lane, past that sequence number.
	Lane  int    `json:"lane"`
	After uint64 `json:"after"`
}

// Cancelling asks a running execution to stop.
type Cancelling struct{}

// Finished is an execution's one final status.
type Finished struct {
	Status   Status `json:"status"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
	Limit    Limit  `json:"limit,omitempty"`
	Reason   string `json:"reason,omitempty"` // why, where the status and exit code do not say

	Usage     Usage      `json:"usage,omitzero"`
	Denials   []Denial   `json:"denials,omitempty"`
	Hosts     []Host     `json:"hosts,omitempty"`
	Installed *Installed `json:"installed,omitempty"`
	// TempDir is its session's temp folder, if it ran in that session's sandbox.
	TempDir string `json:"temp_dir,omitempty"`
	// Result names the snapshot that the task left, if that or its permissions differ from what it was given.
	Result string `json:"result,omitempty"`
	// Withheld lists its changes to config, which are not brought back to the caller.
	Withheld []string `json:"withheld,omitempty"`
	// LeftOut names some of the files that it wrote and Result lacks, such as ignored ones.
	LeftOut []string `json:"left_out,omitempty"`
	// Modes names a snapshot whose one file has the [Modes] that the task set in Result, if it set any.
	Modes string `json:"modes,omitempty"`
	// ChangesLost is set if the worker could not send what the task changed. Reason says why.
	ChangesLost bool `json:"changes_lost,omitempty"`

	// Text is the digest of the [Text] that has a shell command's [Details], which this event then lacks.
	Text string `json:"text,omitempty"`

	Stdout    Stream `json:"stdout,omitzero"`
	Stderr    Stream `json:"stderr,omitzero"`
	LastFrame uint64 `json:"last_frame,omitempty"` // the sequence number of the last output frame
}

// Installed says where an install put its tool.
type Installed struct {
	Version string `json:"version"`
	Path    string `json:"path"`
}

// Stream sums up the stored bytes of stdout or stderr.
type Stream struct {
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256,omitempty"` // absent if the worker never reported
	// Salted takes the place of SHA256 for a shell command: see [Text.Salted].
	Salted string `json:"salted,omitempty"`
	// Dropped counts the bytes that the output limit left out, at offset DroppedAt.
	Dropped   int64 `json:"dropped,omitempty"`
	DroppedAt int64 `json:"dropped_at,omitempty"`
}

// Type implements [Data].
func (*Requested) Type() Type { return TypeRequested }

// Type implements [Data].
func (*Approved) Type() Type { return TypeApproved }

// Type implements [Data].
func (*Started) Type() Type { return TypeStarted }

// Type implements [Data].
func (*Cancelling) Type() Type { return TypeCancelling }

// Type implements [Data].
func (*Finished) Type() Type { return TypeFinished }
