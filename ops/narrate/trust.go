package narrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// TrustReview puts into words what a person reads before they trust a project's config. The level is
// the weakest at which a worker would run its tasks.
func TrustReview(r wire.Review, level events.Level) Review {
	sections := []Section{openTasks(r), defaults(r, level)}
	if r.Exec != nil {
		sections = slices.Insert(sections, 0, shellCommands(r))
	}
	return Review{
		Title:    "Project " + r.Workdir,
		Sections: sections,
		Files:    configFiles(r),
		Omitted:  omitted(r.Changes),
		Warnings: append(fileWarnings(r.Changes), r.Problems...),
		Question: "Trust this config?",
	}
}

// AfterTrust says what a later edit to a trusted config will mean.
func AfterTrust(r wire.Review) string {
	if r.Exec != nil {
		return "an edit to these files will need a new review only to reach more than this"
	}
	return "an edit to these files will need a new review"
}

func configFiles(r wire.Review) Section {
	s := Section{Title: "Files that define its tasks", Items: Files(r.Changes.Files)}
	switch {
	case r.Trusted:
	case r.Changed:
		s.Lines = []Line{{Text: "These differ from the config that was last trusted."}}
	default:
		s.Lines = []Line{{Text: "No config of this project is trusted, so every file is new."}}
	}
	s.Lines = append(s.Lines, Line{Text: "Trust fixes which tasks agents may ask for. What a task goes on to run or read, such as a script, " +
		"a dotenv file or a justfile that it calls, is source code: an agent can change it with no review."})
	for _, f := range r.Files {
		item := Item{Name: display.Path(f.Path)}
		if f.Role == events.RoleData {
			item.Notes = []string{"recorded; needs no trust"}
		}
		s.Items = append(s.Items, item)
	}
	return s
}

func shellCommands(r wire.Review) Section {
	item := openTask(*r.Exec, r.Defaults)
	item.Description = "any shell command"
	return Section{Title: "Commands that agents may run", Items: []Item{item}, Lines: []Line{
		{Text: "A command can also edit the files that define tasks. An edited task runs with no new review, unless it has more grants than exec or needs approval."},
	}}
}

func openTasks(r wire.Review) Section {
	s := Section{Title: fmt.Sprintf("Tasks that agents may run (mode %s)", r.Mode)}
	for _, t := range r.Tasks {
		s.Items = append(s.Items, openTask(t, r.Defaults))
	}
	if len(r.Tasks) == 0 {
		s.Lines = append(s.Lines, Line{Text: wire.NoOpenTasks})
	}
	if r.Hidden > 0 { // A line of its own would read as the heading of the open ones.
		s.Title = fmt.Sprintf("Tasks that agents may run (mode %s; %s closed to them)", r.Mode, Count(r.Hidden, "other task"))
	}
	return s
}

// openTask says how a task differs from the defaults.
func openTask(t wire.ReviewedTask, defaults events.Grants) Item {
	summary, _, _ := strings.Cut(t.Description, "\n")
	item := Item{Name: Signature(t.ListedTask), Description: display.Clip(summary, 100)}
	add := func(applies bool, text string) {
		if applies {
			item.Lines = append(item.Lines, Line{Text: text})
		}
	}
	add(Granted(t.Grants) != Granted(defaults), "grants: "+Granted(t.Grants))
	add(t.Grants.Limits != defaults.Limits, "limits: "+Limits(t.Grants.Limits))
	add(len(t.Concurrency) > 0, "concurrency: "+strings.Join(t.Concurrency, ", "))
	add(t.Pool != "", "pool: "+t.Pool)
	add(t.Approval, "waits for your approval each time")
	for _, warning := range t.Warnings {
		item.Lines = append(item.Lines, Line{Text: warning, Warning: true})
	}
	return item
}

func defaults(r wire.Review, level events.Level) Section {
	s := Section{Title: "What every task gets", Lines: []Line{confinement(level)}}
	s.Facts = []Fact{{"grants", []string{Granted(r.Defaults)}}, {"limits", []string{Limits(r.Defaults.Limits)}}}
	s.Facts = append(s.Facts, Fact{"installs", []string{strings.Join(append([]string{"any public host"}, Grants(r.Install)...), "; ")}})
	return s
}

// Signature returns a task's name with its parameters.
func Signature(t wire.ListedTask) string {
	words := []string{t.Name}
	for _, p := range t.Parameters {
		word := cmp.Or(p.Flag, p.Name)
		if p.Default != nil && !p.Switch {
			word += "=" + display.Quote(*p.Default)
		} else if p.Flag != "" && !p.Switch {
			word += "=" + strings.ToUpper(p.Name)
		}
		if p.Variadic {
			word += "..."
		}
		if !p.Required {
			word = "[" + word + "]"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// confinement says what any task can do at a level, before its grants.
func confinement(level events.Level) Line {
	switch level {
	case events.SandboxLandlock:
		return Line{Text: "the sandbox level is landlock. A task can write all of the project, .git too. It cannot read your home.", Warning: true}
	case events.SandboxOff:
		return Line{Text: "the sandbox is off. A task can do all that you can, whatever its grants.", Warning: true}
	}
	return Line{Text: "A task can write the project, but not .git, the files above, hooks, or the settings of editors and agents. It cannot read your home."}
}

// Granted returns [Grants] on one line.
func Granted(g events.Grants) string {
	return cmp.Or(strings.Join(Grants(g), "; "), "none, and no network")
}
