package narrate

import (
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// Asked returns what was asked, on one line. For a shell command that is its text, if that is still there.
func Asked(r wire.Record) string {
	switch {
	case r.Kind == events.KindInstall:
		return "install " + r.Tool
	case r.Command != nil:
		return "$ " + oneLine(*r.Command)
	case r.Erased != nil:
		return Words(append([]string{r.TaskName}, r.Args...)) + " (erased)"
	}
	return Words(append([]string{r.TaskName}, r.Args...))
}

// commandLines returns the whole text of a shell command, with all that would not appear as itself written out.
func commandLines(command []byte) []string {
	if command == nil {
		return nil
	}
	return strings.Split("$ "+display.Escape(string(command)), "\n")
}

// StartFolder returns the folder in which a shell command starts, or "" for another kind.
func StartFolder(req *events.Requested) string {
	switch {
	case req.Kind != events.KindExec:
		return ""
	case req.Cwd == "":
		return req.Dir
	case strings.HasPrefix(req.Cwd, "/"):
		return req.Cwd
	}
	return req.Dir + "/" + req.Cwd
}

// shellCommand is the part of a review that has a shell command's whole text.
func shellCommand(r wire.RunReview, texts *escaper) Section {
	if r.Command == nil {
		return Section{}
	}
	item := Item{Name: "the command", Text: texts.escape("the command", string(r.Command))}
	return Section{Title: "What the shell runs", Items: []Item{item}}
}

func maskWarning(req *events.Requested) []string {
	if !req.Masked {
		return nil
	}
	return []string{wire.Mask + " in the command stands for a secret of the project, or for the value of a variable, which whoever asked chose."}
}

// Removes lists what an erasure removes.
func Removes(plan wire.ErasePlan) (parts []string) {
	x := plan.View.Execution
	if len(plan.Removes.Texts) > 0 {
		parts = append(parts, "the command's text, and the reason, denials and hosts of its outcome")
	}
	if size := plan.View.Size[0] + plan.View.Size[1]; size > 0 {
		parts = append(parts, Bytes(size)+" of output")
	}
	if plan.Removes.Inputs != "" {
		names := append(append([]string{}, x.Requested.Content...), plan.Variables...)
		parts = append(parts, "the values of "+wire.SomeNames(names)+", also for other executions that were given exactly the same")
	}
	if len(plan.Removes.Changes) > 0 {
		parts = append(parts, "the files that it changed, but for those that another stored snapshot has too")
	}
	return parts
}

// Texts returns what a verification found of the texts, or "" if the log refers to none.
func Texts(r audit.TextReport) string {
	if r.Intact+r.Erased+r.Lost+len(r.Missing)+len(r.Altered) == 0 {
		return ""
	}
	text := fmt.Sprintf("%d intact, %d erased, %d missing, %d altered", r.Intact, r.Erased, len(r.Missing), len(r.Altered))
	if r.Lost > 0 {
		text += fmt.Sprintf(", %d never stored because of a crash", r.Lost)
	}
	return text
}

// DetailIn is [Detail] for an event of the execution that a view shows, with what is kept beside the log put back.
func DetailIn(view wire.View, e events.Event) string {
	switch data := e.Data.(type) {
	case *events.Requested:
		if view.Kept.Command != nil {
			return Asked(view.Record()) + strings.TrimPrefix(Detail(e), Command(data))
		}
	case *events.Finished:
		if data.Text != "" {
			return Outcome(view.Execution.Finished)
		}
	}
	return Detail(e)
}
