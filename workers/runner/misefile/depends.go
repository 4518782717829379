package misefile

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A reference names other tasks: in depends, depends_post or among the steps of run.
type reference struct {
	names    []string
	forwards bool // it mentions the task's own arguments
}

func (r *reference) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	r.forwards = argumentUse.Match(data)
	for _, call := range slices.Concat([]string{firstText(each(value)...)}, texts(at(value, "task")), texts(at(value, "tasks"))) {
		// Arguments may follow the name, which may itself hold spaces.
		name, _, _ := strings.Cut(templateTag.ReplaceAllStringFunc(call, func(tag string) string { return strings.ReplaceAll(tag, " ", "") }), " ")
		if name != "" {
			r.names = append(r.names, name)
		}
		if name != call && !HasTemplate([]byte(call)) {
			r.names = append(r.names, call)
		}
	}
	return nil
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
}

func newGraph(entries []Entry) *graph {
	g := &graph{byName: map[string][]int{}, edges: make([][]int, len(entries))}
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
			for _, name := range r.names {
				g.edges[i] = append(g.edges[i], g.resolve(prefix, name)...)
			}
		}
	}
	return g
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

var wildcard = regexp.MustCompile(`\{\{.*\}\}|\{%.*%\}|/?\.\.\.|\*+|\?|\[[^\]]*\]|\{[^}]*\}`)

func (g *graph) match(pattern string) []int {
	found, known := g.byName[pattern]
	if known || !wildcard.MatchString(pattern) {
		return found
	}
	expression, end := "^", 0
	for _, span := range wildcard.FindAllStringIndex(pattern, -1) {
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
