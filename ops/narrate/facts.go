package narrate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A Fact is one labelled thing about an execution. It has at least one line.
type Fact struct {
	Label string
	Lines []string
}

// Facts returns all that the log says of an execution, but its timeline and its denials.
func Facts(t wire.Timeline) (facts []Fact) {
	add := func(label string, lines ...string) {
		if len(lines) > 0 && lines[0] != "" {
			facts = append(facts, Fact{label, lines})
		}
	}
	x, req := t.Execution, t.Execution.Requested
	add("id", x.ID)
	add("task", Command(req))
	add("command", commandLines(t.Kept.Command)...)
	add("starts in", StartFolder(req))
	add("problem", t.Kept.Problem)
	if t.Kept.Erased != nil {
		add("erased", "its command, output, private inputs and changes were "+t.Kept.Erased.String())
	}
	if x.Finished != nil {
		add("status", Outcome(x.Finished))
	} else {
		add("status", strings.TrimSuffix(string(x.Status)+": "+t.Waiting, ": "))
	}
	add("actor", x.Actor)
	add("client", req.Client)
	add("project", req.Project)
	if req.Dir != req.Project {
		add("folder", req.Dir)
	}
	add("commit", req.Git.Describe())
	add("snapshot", req.Snapshot)
	if req.Unreviewed {
		add("unreviewed", "the task was edited since the last review")
	}
	add("notes", wire.Summarize(x).Notes...)
	add("runner", strings.TrimSpace(req.Runner+" "+req.RunnerVersion))
	add("command", Words(req.Argv))
	for _, key := range req.Content {
		if value, stored := t.Content[key]; stored {
			add("content", fmt.Sprintf("%s = %q", key, value))
		} else {
			add("content", key+" is no longer stored")
		}
	}
	add("rerun of", req.RerunOf)
	add("needs", req.Needs...)
	if trust, err := events.Parse(t.Trust); err == nil {
		add("trust", fmt.Sprintf("config %.12s, by %s on %s (event %d)", req.Config, trust.Actor, Time(trust.Time), trust.Seq))
	}
	var data []string
	for _, f := range req.DataFiles {
		data = append(data, fmt.Sprintf("%s %.12s", f.Path, f.Digest))
	}
	add("data files", data...)
	if a := req.Approval; a != nil {
		state := "expires " + Time(a.Expires)
		if x.ApprovedBy != "" {
			state = "given by " + x.ApprovedBy + " on " + Time(x.ApprovedAt)
		}
		add("approval", a.Reason, fmt.Sprintf("for tree %.12s; %s", a.Tree, state))
	}
	add("grants", cmp.Or(strings.Join(Grants(req.Grants), "; "), "none beyond the project"))
	add("limits", Limits(req.Grants.Limits))
	add("concurrency", strings.Join(req.Concurrency, ", "))
	add("pool", req.Pool)
	if x.Started != nil {
		add("worker", x.Started.Worker)
		add("sandbox", string(x.Started.Sandbox))
	}
	if end := x.Finished; end != nil && x.Started != nil {
		add("duration", Duration(x.FinishedAt.Sub(x.StartedAt)))
		if end.Usage != (events.Usage{}) {
			add("usage", Usage(end.Usage))
		}
		if end.Installed != nil {
			add("installed", end.Installed.Version+" in "+end.Installed.Path)
		}
		var hosts []string
		for _, h := range end.Hosts {
			hosts = append(hosts, Host(h))
		}
		add("hosts", hosts...)
		add("output", stream("stdout", end.Stdout), stream("stderr", end.Stderr))
	}
	return facts
}

func stream(name string, s events.Stream) string {
	text := name + " " + Bytes(s.Bytes)
	if s.SHA256 != "" {
		text += fmt.Sprintf(", SHA-256 %.16s…", s.SHA256)
	}
	if s.Dropped > 0 {
		text += fmt.Sprintf("; %s more were dropped at byte %d", Bytes(s.Dropped), s.DroppedAt)
	}
	return text
}

// Time returns a moment in the local zone.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }
