package narrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// RunReview puts into words what a person reads before they approve an execution. It cuts nothing.
func RunReview(r wire.RunReview) Review {
	req := r.Execution.Requested
	asked := wire.Summarize(r.Execution)
	asked.Add(wire.Kept{Command: r.Command})
	var texts escaper
	sections := []Section{request(r), shellCommand(r, &texts), inputs(r, &texts), recipes(r, &texts)}
	return Review{
		Title:    "This waits for approval",
		Sections: slices.DeleteFunc(sections, Section.Empty),
		Files:    code(r),
		Omitted:  omitted(r.Changes),
		Warnings: slices.Concat(unseen(r), maskWarning(req), escapeWarning(texts.escaped), fileWarnings(r.Changes), questions(r)),
		Question: fmt.Sprintf("Run %s once, if the files are still as they were when it was asked for?", oneLine(display.Clip(Asked(asked), 100))),
	}
}

// An escaper escapes texts, and remembers which of them needed it.
type escaper struct{ escaped []string }

func (e *escaper) escape(name, text string) string {
	shown := display.Escape(text)
	if shown != text {
		e.escaped = append(e.escaped, name)
	}
	return shown
}

func oneLine(text string) string { return display.Visible(display.Escape(text), "") }

func request(r wire.RunReview) Section {
	x, req := r.Execution, r.Execution.Requested
	s := Section{Title: "The request"}
	add := func(label, text string) {
		if text != "" {
			s.Facts = append(s.Facts, Fact{label, []string{oneLine(text)}})
		}
	}
	add("id", x.ID)
	add("task", Command(req))
	add("why", req.Approval.Reason)
	add("asked by", strings.TrimSuffix(x.Actor+", through "+req.Client, ", through "))
	add("project", req.Project)
	if req.Dir != req.Project {
		add("folder", req.Dir)
	}
	add("starts in", StartFolder(req))
	add("commit", req.Git.Describe())
	add("command", Words(req.Argv))
	add("grants", Granted(req.Grants))
	add("limits", Limits(req.Grants.Limits))
	add("pool", req.Pool)
	add("expires", Time(req.Approval.Expires))
	return s
}

// inputs leaves out the arguments, which are in the request's command.
func inputs(r wire.RunReview, texts *escaper) Section {
	s := Section{Title: "What it is given"}
	add := func(kind, name, value string) {
		item := Item{Name: name, Notes: []string{kind}, Text: texts.escape(kind+" "+name, value)}
		if value == "" {
			item.Notes = append(item.Notes, "empty")
		}
		s.Items = append(s.Items, item)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Content)) {
		add("content", key, r.Content[key])
	}
	for _, v := range r.Variables {
		if v.Hidden {
			item := Item{Name: v.Name, Notes: []string{"variable", "NOT SHOWN: it may be a credential"}}
			if v.Value != "" {
				item.Description = "a URL of " + oneLine(v.Value)
			}
			s.Items = append(s.Items, item)
		} else {
			add("variable", v.Name, v.Value)
		}
	}
	return s
}

func recipes(r wire.RunReview, texts *escaper) Section {
	s := Section{Title: "What it runs"}
	for i, t := range r.Tasks {
		item := Item{Name: t.Name, Description: oneLine(t.Description)}
		item.Text = texts.escape("task "+t.Name, strings.ReplaceAll(t.Text, "\r\n", "\n"))
		if i > 0 {
			item.Notes = []string{"a dependency"}
		}
		s.Items = append(s.Items, item)
	}
	return s
}

// questions returns what the tasks would ask at a terminal. The approval answers them all.
func questions(r wire.RunReview) (asked []string) {
	for _, t := range r.Tasks {
		if t.Question != "" {
			asked = append(asked, fmt.Sprintf("%s asks: %s", t.Name, oneLine(t.Question)))
		}
	}
	return asked
}

func code(r wire.RunReview) Section {
	req := r.Execution.Requested
	if !req.Kind.RunsProjectCode() || r.NoCode != "" {
		return Section{}
	}
	// Of a great many files that are not stored, the changed ones matter most.
	const most = 20
	changed, unchanged := unstored(r)
	listed := slices.Concat(changed, unchanged)
	s := Section{Title: "The code", Items: Files(slices.Concat(r.Changes.Files, listed[:min(len(listed), most)]))}
	if r.Base == nil {
		s.Lines = []Line{{Text: fmt.Sprintf("There is no earlier approval whose code a person was shown, so every file is new: %s.", Count(r.Changes.Total+len(changed), "file"))}}
	} else {
		what := "No file has changed"
		if runsInPlace(req) {
			what = "Ignored files were not compared. The others are unchanged"
		}
		if n := r.Changes.Total - r.Changes.Backlog + len(changed); n > 0 {
			what = Count(n, "file") + " changed"
		} else if r.Changes.Backlog > 0 {
			what = "Some files are still unread. None was edited"
		}
		s.Lines = []Line{{Text: fmt.Sprintf("%s since %s approved execution %s, on %s.", what, r.Base.Actor, r.Base.Execution, Time(r.Base.Time))}}
	}
	if len(listed) > most {
		s.Lines = append(s.Lines, Line{Text: fmt.Sprintf("Of the %s that are not stored, %d are listed.", Count(len(listed), "file"), most)})
	}
	return s
}

// runsInPlace reports whether a task will run in the user's own folder, and not on a copy of what was approved.
func runsInPlace(req *events.Requested) bool {
	return req.Kind.RunsProjectCode() && !req.Remote() && len(req.Grants.Secrets) == 0
}

// unstored divides the files that are not stored by whether they differ from the base's.
func unstored(r wire.RunReview) (changed, unchanged []wire.ReviewedFile) {
	for _, f := range r.Unstored {
		if f.Change == "unchanged" {
			unchanged = append(unchanged, f)
		} else {
			changed = append(changed, f)
		}
	}
	return changed, unchanged
}

// unseen returns warnings about everything that an approval covers and that the review does not show.
func unseen(r wire.RunReview) (warnings []string) {
	if runsInPlace(r.Execution.Requested) {
		warnings = append(warnings, "it runs in the folder itself, so it can also run code that this review does not show: "+
			"files that git ignores, and edits made after it starts. Any other task can write those.")
	}
	if r.NoCode != "" {
		warnings = append(warnings, "none of the code is shown, since "+oneLine(r.NoCode))
	}
	var files, variables []string
	changed, _ := unstored(r)
	for _, f := range changed {
		if f.Omitted != "" {
			files = append(files, f.Path)
		}
	}
	if len(files) > 0 {
		warnings = append(warnings, fmt.Sprintf("these are new or edited, and can choose what runs, but are not shown: %s. `runclerk approve %s --file PATH` prints one.",
			some(files, len(files)), r.Execution.ID))
	}
	for _, v := range r.Variables {
		if v.Hidden {
			variables = append(variables, v.Name)
		}
	}
	if len(variables) > 0 {
		warnings = append(warnings, "whoever asked chose the values of these variables, which are not shown: "+strings.Join(variables, ", "))
	}
	return warnings
}
