package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
)

// A Record is an execution in the one shape that users see: in MCP results, in show --json and in
// each line of history --json. A summary is a record with no output and no content.
type Record struct {
	ID       string            `json:"id"`
	Kind     events.Kind       `json:"kind"`
	TaskName string            `json:"task_name"`
	Args     []string          `json:"args"`
	Command  *string           `json:"command,omitempty"` // of an exec; absent once erased
	Erased   *Erasure          `json:"erased,omitempty"`
	Content  map[string]string `json:"content,omitempty"`
	Status   events.Status     `json:"status"`
	ExitCode *int              `json:"exit_code,omitempty"`
	Signal   string            `json:"signal,omitempty"`
	Limit    events.Limit      `json:"limit,omitempty"`
	Reason   string            `json:"reason,omitempty"`

	RequestedAt int64  `json:"requested_at"` // Unix seconds
	StartedAt   int64  `json:"started_at,omitempty"`
	DurationMS  *int64 `json:"duration_ms,omitempty"`

	Stdout       *string `json:"stdout,omitempty"`
	Stderr       *string `json:"stderr,omitempty"`
	Truncated    *bool   `json:"truncated,omitempty"`
	DroppedBytes int64   `json:"dropped_bytes,omitempty"` // never stored: past the output limit

	Actor   string       `json:"actor"`
	Project string       `json:"project"`
	Dir     string       `json:"dir"`           // the worktree
	Cwd     string       `json:"cwd,omitempty"` // of an exec that started elsewhere than in Dir
	Session string       `json:"session,omitempty"`
	Client  string       `json:"client,omitempty"`
	Worker  string       `json:"worker,omitempty"`
	Sandbox events.Level `json:"sandbox,omitempty"`
	TempDir string       `json:"temp_dir,omitempty"` // the session's, once it has run in that sandbox
	RerunOf string       `json:"rerun_of,omitempty"`

	Unreviewed bool `json:"unreviewed,omitempty"` // the task was edited since the last review

	Usage   *events.Usage   `json:"usage,omitempty"`
	Hosts   []events.Host   `json:"hosts,omitempty"`
	Denials []events.Denial `json:"denials,omitempty"`

	// Notes says what waits for a review, and how a remote execution, which has a snapshot, differed from a local one.
	Snapshot string   `json:"snapshot,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	// An install has these too.
	Tool        string  `json:"tool,omitempty"`
	Version     string  `json:"version,omitempty"`
	InstallPath string  `json:"install_path,omitempty"`
	Output      *string `json:"output,omitempty"`

	Cursor string `json:"cursor,omitempty"`
	Next   string `json:"next,omitempty"`
}

// Summarize returns the summary of an execution.
func Summarize(x events.Execution) Record {
	req := x.Requested
	r := Record{
		ID: x.ID, Kind: req.Kind, TaskName: req.Task, Tool: req.Tool(), Args: append([]string{}, req.Args...), Status: x.Status,
		RequestedAt: x.RequestedAt.Unix(), Actor: x.Actor, Project: req.Project, RerunOf: req.RerunOf,
		Dir: req.Dir, Cwd: req.Cwd, Session: x.Session(), Client: req.Client,
	}
	r.Snapshot, r.Notes = req.Snapshot, unsentNotes(req.Unsent)
	r.Unreviewed = req.Unreviewed
	if req.Waiting != "" {
		r.Notes = append(r.Notes, req.Waiting)
	}
	if x.Status == events.AwaitingApproval {
		r.Reason = req.Approval.Reason
	}
	if x.Started != nil {
		r.StartedAt, r.Worker, r.Sandbox = x.StartedAt.Unix(), x.Started.Worker, x.Started.Sandbox
	}
	end := x.Finished
	if end == nil {
		return r
	}
	r.ExitCode, r.Signal, r.Limit, r.DroppedBytes = end.ExitCode, end.Signal, end.Limit, end.Stdout.Dropped+end.Stderr.Dropped
	r.AddDetails(end.Details())
	r.TempDir = end.TempDir
	if x.Started != nil {
		r.DurationMS = new(max(0, x.FinishedAt.Sub(x.StartedAt).Milliseconds()))
	}
	if end.Usage != (events.Usage{}) {
		r.Usage = &end.Usage
	}
	if end.Installed != nil {
		r.Version, r.InstallPath = end.Installed.Version, end.Installed.Path
	}
	return r
}

// SomeNames lists the first few names and counts the rest, which leaves room for the output in a result. A name with a
// control character is quoted, so that it cannot pass for several lines.
func SomeNames(names []string) string {
	const room = 200
	var list string
	for i, name := range names {
		if strings.ContainsFunc(name, unicode.IsControl) {
			name = strconv.Quote(name)
		}
		switch {
		case i == 0:
			list = display.Clip(name, room)
		case len(list)+len(name) > room:
			return fmt.Sprintf("%s, and %d more", list, len(names)-i)
		default:
			list += ", " + name
		}
	}
	return list
}

func unsentNotes(names []string) (notes []string) {
	var ignored, above []string
	for _, name := range names {
		if strings.HasPrefix(name, "../") {
			above = append(above, name)
		} else {
			ignored = append(ignored, name)
		}
	}
	if len(ignored) > 0 {
		notes = append(notes, "git ignores these, so they were not sent, and include in runclerk.toml would send them: "+SomeNames(ignored))
	}
	if len(above) > 0 {
		notes = append(notes, "these lie above the project, so they were not sent: "+SomeNames(above))
	}
	return notes
}

// Record returns the record of a view, with its excerpts turned into text.
func (v View) Record() Record {
	r := Summarize(v.Execution)
	r.Add(v.Kept)
	stdout, stderr := v.Output[0].String(), v.Output[1].String()
	r.Stdout, r.Stderr, r.Content = &stdout, &stderr, v.Content
	if r.Kind == events.KindInstall {
		r.Stdout, r.Stderr, r.Output = nil, nil, new(stdout+stderr)
	}
	r.Truncated = new(v.Output[0].Skipped+v.Output[1].Skipped+r.DroppedBytes > 0 || v.OutputError != nil)
	r.Reason, r.Notes = cmp.Or(r.Reason, v.Waiting), append(r.Notes, v.Notes...)
	r.Denials = slices.Concat(r.Denials, v.Denials)
	if v.OutputError != nil {
		r.Reason = strings.TrimPrefix(r.Reason+"; "+v.OutputError.Message, "; ")
	}
	return r
}

// Duration returns how long the execution ran, and false if it never did or still does.
func (r Record) Duration() (time.Duration, bool) {
	if r.DurationMS == nil {
		return 0, false
	}
	return time.Duration(*r.DurationMS) * time.Millisecond, true
}
