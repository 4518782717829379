package misefile

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// A reference names other tasks: in depends, depends_post or among the steps of run.
type reference struct {
	calls    []string // each is a name or a pattern, maybe between variables and arguments
	optional bool
	unknown  string // its JSON, if it is in a form that we do not know
	forwards bool   // it mentions the task's own arguments
	// variables holds those that it sets for the other task.
	variables []string
}

func (r *reference) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	r.forwards, r.optional = argumentUse().Match(data), at(value, "optional") == true
	items := slices.Concat(each(at(value, "task")), each(at(value, "tasks")))
	if asTable(value) == nil {
		items = each(value)
		items = items[:min(1, len(items))] // the rest are arguments
	}
	r.calls, r.variables = texts(items), slices.Collect(maps.Keys(asTable(at(value, "env"))))
	for _, call := range r.calls {
		for _, match := range assignedVariable().FindAllStringSubmatch(call, -1) {
			r.variables = append(r.variables, match[1])
		}
	}
	noTasks := asTable(value) != nil && at(value, "tasks") != nil // an empty list of them is fine
	if len(r.calls) < len(items) || len(items) == 0 && !noTasks || unknownKeys("", value, referenceKeys) != nil {
		compact, _ := json.Marshal(value)
		r.unknown = string(compact)
	}
	return nil
}

var (
	leadingVariables = lazy.Regexp(`^\s*(?:\w+=(?:"[^"]*"|'[^']*'|\S)*\s+)*`)
	assignedVariable = lazy.Regexp(`(?:^|\s)(\w+)=`)
)

// namesIn returns the names that a call may mean. Arguments may follow a name, which may itself hold spaces.
func namesIn(call string) []string {
	packed := templateTag().ReplaceAllStringFunc(call, func(tag string) string { return strings.Join(strings.Fields(tag), "") })
	words := strings.Fields(leadingVariables().ReplaceAllString(packed, ""))
	if len(words) == 0 {
		return nil
	}
	name := strings.Trim(words[0], `"'`)
	if name == call || HasTemplate([]byte(call)) {
		return []string{name}
	}
	return []string{name, call}
}

// steps returns the task's scripts, and all its references to other tasks.
func (e *Entry) steps() (scripts []string, references []reference) {
	references = slices.Concat(e.Depends, e.DependsPost)
	for _, step := range e.Run {
		var script string
		var r reference
		if json.Unmarshal(step, &script) == nil {
			scripts = append(scripts, script)
		} else if json.Unmarshal(step, &r) == nil {
			references = append(references, r)
		}
	}
	return scripts, references
}

// A graph says which tasks each task may start. Where a pattern is in doubt it matches too much,
// which is the safe side for a deny list.
type graph struct {
	byName map[string][]int // names, aliases, and the patterns met so far
	names  []string         // the names and aliases alone
	edges  [][]int
	// unclear says, for each task, why its edges may not be all. It is empty for most.
	unclear []string
}

func newGraph(entries []Entry) *graph {
	g := &graph{byName: map[string][]int{}, edges: make([][]int, len(entries)), unclear: make([]string, len(entries))}
	for i, e := range entries {
		prefix, name := splitName(e.Name)
		for _, other := range slices.Concat([]string{name, name + path.Ext(e.File), strings.TrimSuffix(name, path.Ext(name))}, e.Aliases) {
			if !slices.Contains(g.byName[prefix+other], i) {
				g.byName[prefix+other] = append(g.byName[prefix+other], i)
				g.names = append(g.names, prefix+other)
			}
		}
	}
	for i := range entries {
		prefix, _ := splitName(entries[i].Name)
		_, references := entries[i].steps()
		for _, r := range references {
			g.link(i, prefix, r)
		}
	}
	return g
}

// link adds a reference's edges. If it names no task that we know, mise may still find one in it.
func (g *graph) link(from int, prefix string, r reference) {
	if r.unknown != "" {
		g.unclear[from] = fmt.Sprintf("it refers to other tasks in a form that runclerk does not know (%.80s): name them", r.unknown)
	}
	for _, call := range r.calls {
		found := r.optional
		for _, name := range namesIn(call) {
			tasks := g.resolve(prefix, name)
			if len(tasks) == 0 { // mise may list the task without its extension
				tasks = g.resolve(prefix, strings.TrimSuffix(name, path.Ext(name)))
			}
			g.edges[from] = append(g.edges[from], tasks...)
			found = found || len(tasks) > 0 || wildcard().MatchString(name)
		}
		if !found {
			g.unclear[from] = fmt.Sprintf("it depends on %.80q, which is no task that runclerk can find", call)
		}
	}
}

func (g *graph) resolve(prefix, name string) []int {
	switch folder, task, _ := strings.Cut(name, ":"); {
	case prefix == "" || strings.HasPrefix(name, "//"):
		return g.match(strings.TrimPrefix(name, ":"))
	case HasTemplate([]byte(name)) || strings.HasPrefix(name, "^") || strings.Contains(name, "#"):
		return g.match("*")
	case folder == "." || folder == ".." || strings.Contains(folder, "/"):
		return g.match("/" + path.Join(prefix[1:len(prefix)-1], folder) + ":" + task)
	}
	// The name is the folder's own task, or else one that it inherits.
	name = strings.TrimPrefix(name, ":")
	if own := g.match(prefix + name); len(own) > 0 {
		return own
	}
	return slices.Concat(g.match(name), g.match("//"+name), g.match("//*:"+name))
}

var wildcard = lazy.Regexp(`\{\{.*\}\}|\{%.*%\}|/?\.\.\.|\*+|\?|\[[^\]]*\]|\{[^}]*\}`)

func (g *graph) match(pattern string) []int {
	found, known := g.byName[pattern]
	if known || !wildcard().MatchString(pattern) {
		return found
	}
	expression, end := "^", 0
	for _, span := range wildcard().FindAllStringIndex(pattern, -1) {
		expression += regexp.QuoteMeta(pattern[end:span[0]])
		end = span[1]
		if choices := pattern[span[0]+1 : max(span[0]+1, end-1)]; pattern[span[0]] == '{' && !strings.ContainsAny(choices, "{%*?[") {
			expression += "(" + strings.ReplaceAll(regexp.QuoteMeta(choices), ",", "|") + ")"
		} else {
			expression += ".*"
		}
	}
	matcher, err := regexp.Compile(expression + regexp.QuoteMeta(pattern[end:]) + "$")
	for _, name := range g.names {
		if err != nil || matcher.MatchString(name) {
			found = append(found, g.byName[name]...)
		}
	}
	g.byName[pattern] = found
	return found
}

// reach returns the other tasks that one may start, at any depth.
func (g *graph) reach(from int) []int {
	seen := map[int]bool{from: true}
	queue := []int{from}
	for i := 0; i < len(queue); i++ {
		for _, next := range g.edges[queue[i]] {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return queue[1:]
}
