package misefile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// An Entry is one task of `mise tasks ls --json`.
type Entry struct {
	Name, Description string
	Aliases           []string
	Source            string
	ConfigSources     []string `json:"config_sources"`
	File              string
	Depends           []reference
	DependsPost       []reference `json:"depends_post"`
	Run               []json.RawMessage
	Hide              bool
	Shell             string
	Usage             string
	Timeout           string
	Tools             table
}

// ParseEntries reads `mise tasks ls --json`.
func ParseEntries(listing []byte) ([]Entry, error) {
	var entries []Entry
	if err := json.Unmarshal(listing, &entries); err != nil {
		return nil, fmt.Errorf("its task list is in a form that runclerk does not know: %w", err)
	}
	// mise lists a.sh and a.py both as "a", and runs both by that name.
	count := map[string]int{}
	for _, e := range entries {
		count[e.Name]++
	}
	for i, e := range entries {
		if count[e.Name] > 1 {
			entries[i].Name += path.Ext(e.File)
		}
	}
	return entries, nil
}

// Files returns the files that define the task.
func (e *Entry) Files() []string {
	return slices.DeleteFunc(append([]string{e.Source, e.File}, e.ConfigSources...), func(path string) bool { return path == "" })
}

// A File is one of the files that mise read.
type File struct {
	*Config
	Content []byte
}

// A Listing is all that is known of a project's mise tasks.
type Listing struct {
	Entries []Entry
	Usage   []byte          // `mise tasks ls --usage`, or nil if that failed
	Files   map[string]File // by path; a task that needs any other file is closed
	// Active holds the configs in force in the project's own folder, weakest first.
	Active []*Config
	// Prefix is what the names of that folder's tasks start with in a monorepo, such as "//:".
	Prefix string

	// Tasks fills these in, for [Listing.Route].
	inline []string // the default shell for a script
	graph  *graph
	bodies []body // by index in Entries
}

// Tasks returns the project's tasks without Runner and Argv, and the tools that each asks for itself.
func (l *Listing) Tasks() ([]wire.Task, map[string][]Tool) {
	specs, err := parseSpecs(l.Usage)
	if err != nil {
		specs = nil
	}
	timeout := ""
	l.inline = []string{"sh"}
	for _, c := range l.Active {
		timeout = cmp.Or(c.timeout, timeout)
		if c.shell != "" {
			l.inline = strings.Fields(c.shell)
		}
	}
	g := newGraph(l.Entries)
	own := make([]wire.Task, len(l.Entries))
	l.graph, l.bodies = g, make([]body, len(l.Entries))
	for i := range l.Entries {
		own[i], l.bodies[i] = l.task(&l.Entries[i], specs)
		own[i].TimeoutMS = shortest(l.Entries[i].Timeout, timeout).Milliseconds()
	}
	var tasks []wire.Task
	needs := map[string][]Tool{}
	for i, t := range own {
		for _, d := range g.reach(i) {
			t.Depends = append(t.Depends, own[d].Name)
			t.Confirm = t.Confirm || own[d].Confirm
		}
		slices.Sort(t.Depends)
		t.RunsArguments = t.RunsArguments || l.runsArguments(i, &t)
		t.Closed = cmp.Or(l.uncovered(&l.Entries[i]), t.Closed, g.unclear[i])
		if t.Name == "" || misread().MatchString(t.Name) {
			t.Closed = "`mise run` would take its name for a flag, a script or a separator: rename it"
		}
		tasks = append(tasks, t)
		needs[t.Name] = tools(l.Entries[i].Tools)
	}
	return tasks, needs
}

var misread = lazy.Regexp(`^(-|:|\.\.?/|/[^/]|~/)`)

// uncovered says why trust does not cover a task, if one of its files is not among the project's.
func (l *Listing) uncovered(e *Entry) string {
	for _, file := range e.Files() {
		switch {
		case l.Files[file].Config != nil:
		case path.Base(file) == "package.json":
			return "mise infers it from package.json, which is source code: define the task in mise's config"
		default:
			return fmt.Sprintf("it comes from %.200s, which is missing, remote or chosen by a template, so trust cannot cover it", file)
		}
	}
	return ""
}

// Directives returns what the task's env and vars refer to, with those that it inherits. mise
// looks for these files from the task's own, wherever the directive is written.
func (l *Listing) Directives(e *Entry) []Reference { return l.definition(e).directives }

// task describes an entry apart from its dependencies, and returns its code.
func (l *Listing) task(e *Entry, specs map[string]spec) (t wire.Task, b body) {
	d := l.definition(e)
	t = wire.Task{Name: e.Name, Description: e.Description, Aliases: l.aliases(e), Exposure: wire.Open, Confirm: d.confirm, Closed: d.closed}
	if e.Hide {
		t.Exposure = wire.Private
	}
	b.shell = l.inline
	if e.Shell != "" {
		b.shell = strings.Fields(e.Shell)
	}
	scripts, references := e.steps()
	b.scripts, b.file = scripts, e.File != ""
	if b.file {
		b.scripts = []string{string(l.Files[e.File].Content)}
	}
	t.Question, t.Text = d.question, strings.Join(b.scripts, "\n")
	s, listed := specs[e.Name]
	unsure := !listed && (e.Usage != "" || b.file)
	s.opaque = s.opaque || unsure
	for _, parameter := range teraParameters(scripts) {
		s.opaque = s.opaque || e.Usage != ""
		s.add(parameter)
	}
	if d.rawArgs {
		s = spec{}
	}
	b.undeclared = unsure || !s.declared()
	b.forwards = d.usesArguments
	for _, r := range references {
		if r.forwards {
			b.forwards, b.passes = true, append(b.passes, r.variables...)
		}
	}
	setParameters(&t, s, b)
	for _, parameter := range t.Parameters {
		if parameter.Variadic {
			b.lists = append(b.lists, Variable(parameter))
		}
	}
	// An argument in a dependency's name chooses the task that runs.
	t.RunsArguments = slices.ContainsFunc(references, func(r reference) bool {
		return slices.ContainsFunc(r.calls, func(call string) bool {
			return slices.ContainsFunc(namesIn(call), argumentUse().MatchString)
		})
	})
	return t, b
}

// definition merges what each of the task's files, a monorepo's defaults and the templates that it
// extends say of it.
func (l *Listing) definition(e *Entry) definition {
	var d definition
	_, name := splitName(e.Name)
	for _, file := range e.Files() {
		if c := l.Files[file].Config; c != nil {
			for _, key := range []string{"", name, name + path.Ext(e.File)} {
				d.merge(c.tasks[key])
			}
		}
	}
	for _, c := range l.Active {
		d.merge(c.defaults[name])
	}
	seen := map[string]bool{}
	for len(d.extends) > 0 { // merging a template adds those that it extends
		template := d.extends[0]
		d.extends = d.extends[1:]
		if !seen[template] {
			seen[template] = true
			for _, file := range l.Files {
				d.merge(file.templates[template])
			}
		}
	}
	return d
}

// aliases gives a monorepo's aliases their folder, and lets the project's own tasks go without it.
func (l *Listing) aliases(e *Entry) []string {
	prefix, name := splitName(e.Name)
	var aliases []string
	for _, alias := range e.Aliases {
		aliases = append(aliases, prefix+alias)
	}
	if prefix != "" && prefix == l.Prefix {
		aliases = slices.Concat([]string{name}, e.Aliases, aliases)
	}
	return aliases
}

// splitName splits "//pkg:build" after the colon. Outside a monorepo the prefix is empty.
func splitName(full string) (prefix, name string) {
	if folder, name, ok := strings.Cut(full, ":"); ok && strings.HasPrefix(folder, "//") {
		return folder + ":", name
	}
	return "", full
}

var durationPart = lazy.Regexp(`(\d+(?:\.\d+)?)\s*(ms|mil|[smhdw])?`)

// shortest returns the least of the durations that are set, written as in "90", "1h30m" or "2 minutes".
func shortest(texts ...string) time.Duration {
	units := map[string]time.Duration{
		"ms": time.Millisecond, "mil": time.Millisecond, "": time.Second, "s": time.Second,
		"m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
	var least time.Duration
	for _, text := range texts {
		var sum time.Duration
		for _, part := range durationPart().FindAllStringSubmatch(strings.ToLower(text), -1) {
			count, _ := strconv.ParseFloat(part[1], 64)
			sum += time.Duration(count * float64(units[part[2]]))
		}
		if sum > 0 && !HasTemplate([]byte(text)) && (least == 0 || sum < least) {
			least = sum
		}
	}
	return least
}
