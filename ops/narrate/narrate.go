// Package narrate puts events and grants into words, for every front end alike. Its text holds
// users' text as it is: whoever shows it must escape it for the terminal or the page.
package narrate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
)

// Verb returns the last word of an event's type, such as "started".
func Verb(e events.Event) string {
	name := string(e.Data.Type())
	return name[strings.LastIndexByte(name, '.')+1:]
}

// Detail returns what an event says beyond its type, actor and subject, on one line.
func Detail(e events.Event) string {
	switch data := e.Data.(type) {
	case *events.Opened:
		return fmt.Sprintf("log %s, format %d", data.Log, data.Format)
	case *events.Trusted:
		return fmt.Sprintf("config %.12s, %s in %s", data.Config, Count(len(data.Files), "file"), data.Dir)
	case *events.Reviewed:
		text := fmt.Sprintf("snapshot %.12s, for execution %s", data.Snapshot, data.Execution)
		if data.Omitted > 0 {
			text += "; not shown: " + Count(data.Omitted, "file")
		}
		return text
	case *events.Refused:
		text := fmt.Sprintf("%s %s: %s: %s", data.Command, data.Task, data.Code, data.Reason)
		if data.Skipped > 0 {
			text += fmt.Sprintf(" (after %d more that were not recorded)", data.Skipped)
		}
		return text
	case *events.Requested:
		text := Command(data)
		if data.Client != "" {
			text += ", through " + data.Client
		}
		if data.Approval != nil {
			text += "; needs approval: " + data.Approval.Reason
		}
		return text
	case *events.Started:
		return fmt.Sprintf("on %s, sandbox %s", data.Worker, data.Sandbox)
	case *events.Finished:
		return Outcome(data)
	case *events.OutputRemoved:
		return fmt.Sprintf("output frames before number %d", data.Before)
	case *events.OutputTrimmed:
		return fmt.Sprintf("one actor's output frames before number %d", data.Before)
	case *events.TextLost:
		return fmt.Sprintf("the text of event %d was not stored before a crash", data.Event)
	case *events.Erased:
		return "all that was kept beside the log"
	case *events.Named:
		return "the name is that of " + data.Origin.String()
	case *events.Pushed:
		return strings.TrimSpace(fmt.Sprintf("snapshot %.12s %s", data.Snapshot, data.Git.Describe()))
	case *events.TokenCreated:
		return fmt.Sprintf("role %s, for %s", data.Role, cmp.Or(strings.Join(data.Projects, ", "), "every project"))
	case *events.SignedIn:
		return fmt.Sprintf("sign-in %.8s to the console, until %s", data.SHA256, Time(data.Expires))
	case *events.SignedOut:
		return fmt.Sprintf("sign-in %.8s", data.SHA256)
	case *events.Led:
		return "node " + data.Node
	case *events.Unknown:
		return string(data.RawMessage)
	}
	return ""
}

// Command returns what was asked, as a person would type it.
func Command(req *events.Requested) string {
	if tool := req.Tool(); tool != "" {
		return "install " + tool
	}
	return Words(append([]string{req.Task}, req.Args...))
}

// Words joins words, quoted as a shell would need them.
func Words(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = display.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Outcome returns how an execution ended.
func Outcome(end *events.Finished) string {
	text := string(end.Status)
	if end.Signal != "" {
		text += " by " + end.Signal
	} else if end.ExitCode != nil {
		text += fmt.Sprintf(", exit code %d", *end.ExitCode)
	}
	if end.Reason != "" {
		text += ": " + end.Reason
	}
	return text
}

// Grants returns each thing that is granted beyond the project.
func Grants(g events.Grants) (lines []string) {
	list := func(label string, items []string) {
		if len(items) > 0 {
			lines = append(lines, label+" "+strings.Join(items, ", "))
		}
	}
	if g.Unconfined {
		lines = append(lines, "no sandbox")
	}
	list("network", g.Network)
	list("read", g.Read)
	list("write", g.Write)
	list("env", g.Env)
	list("secrets", g.Secrets)
	list("sockets", g.Sockets)
	list("listen", strings.Fields(strings.Trim(fmt.Sprint(g.Listen), "[]")))
	if g.GitWrite {
		lines = append(lines, "write .git")
	}
	return lines
}

// Limits returns an execution's limits.
func Limits(l events.Limits) string {
	text := fmt.Sprintf("memory %s, %d processes, temp %s, output %s", Bytes(l.MemoryBytes), l.Processes, Bytes(l.TempBytes), Bytes(l.OutputBytes))
	if l.TimeoutMS > 0 {
		text = fmt.Sprintf("timeout %s, %s", l.Timeout(), text)
	}
	return text
}

// Usage returns what an execution consumed.
func Usage(u events.Usage) string {
	return fmt.Sprintf("%s of CPU, %s of memory at peak", time.Duration(u.CPUMS)*time.Millisecond, Bytes(u.PeakMemoryBytes))
}

// Host returns a destination, and whether it was reached.
func Host(h events.Host) string {
	verb := "reached"
	if !h.Allowed {
		verb = "refused"
	}
	return fmt.Sprintf("%s %s (%s)", verb, h.Address, Count(h.Connections, "connection"))
}

// Duration returns a length of time to about three figures.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(10 * time.Millisecond)
	}
	return d.Round(time.Millisecond).String()
}

// Bytes returns a size.
func Bytes[N int64 | uint64](n N) string { return humanize.IBytes(uint64(n)) }

// Count returns a number with its noun, which takes an s.
func Count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
