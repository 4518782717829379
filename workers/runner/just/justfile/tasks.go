package justfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// A Module holds the sources of the root justfile, or of one module, with all that they import.
type Module struct {
	Dir     string // the folder that its recipes run in, unless it sets another
	Private bool
	Guessed bool // only a guessed reference leads to it
	Sources []*Source
	Modules map[string]*Module
}

// A Listing is what a justfile offers.
type Listing struct {
	Tasks  []wire.Task // without Runner and Argv
	Dotenv []Dotenv    // one for each module

	index
}

// A node is a recipe in its place among the modules.
type node struct {
	*recipe
	*scope
	path    string
	headers []header
	aliases []string
	// needs holds, for each dependency, the recipes that it may mean.
	needs [][]*node
}

// A scope is one module, as dumped and as written.
type scope struct {
	*module
	source  *Module
	prefix  string // such as "a::b::"
	private bool
}

type index struct {
	nodes         map[string]*node
	scopes        []*scope
	moduleAliases []moduleAlias
	steps         int
}

// Each recipe is read with all its dependencies, so a small justfile can need unbounded work. These limit it. A step is
// about the cost of one byte of a recipe.
const (
	maxSteps           = 20_000_000
	stepsPerRecipe     = 200
	stepsPerDependency = 20
)

var errIntricate = wire.Errorf(wire.InvalidConfig, "the justfile is too intricate: following each recipe's dependencies, variables and functions "+
	"takes over the limit of %d million steps. Shorten its longest chains, or move recipes to a justfile of their own", maxSteps/1_000_000)

// List reads a dump of the justfile whose sources are in root.
func List(dump []byte, root *Module) (*Listing, error) {
	var top module
	if err := json.Unmarshal(dump, &top); err != nil {
		return nil, fmt.Errorf("its dump is in a form that runclerk does not know: %w", err)
	}
	x := index{nodes: map[string]*node{}}
	if err := x.add(&scope{module: &top, source: root}); err != nil {
		return nil, err
	}
	listing := &Listing{}
	for _, s := range x.scopes {
		x.linkAliases(s)
		listing.Dotenv = append(listing.Dotenv, s.dotenv())
	}
	x.linkModuleAliases()
	for _, n := range x.nodes {
		for _, d := range n.Dependencies {
			if x.steps > maxSteps {
				return nil, errIntricate
			}
			n.needs = append(n.needs, x.resolve(n, d.Recipe))
		}
	}
	listing.index = x
	for _, path := range slices.Sorted(maps.Keys(x.nodes)) {
		n := x.nodes[path]
		n.aliases = append(n.aliases, x.otherSpellings(append([]string{path}, n.aliases...)...)...)
		t := n.task()
		t.DefaultOf, t.Closed, t.RunsArguments = x.defaultOf(n), n.misread(), x.runsArguments(n)
		x.steps += stepsPerDependency * len(t.Depends)
		if x.steps > maxSteps {
			return nil, errIntricate
		}
		listing.Tasks = append(listing.Tasks, t)
	}
	return listing, nil
}

func (x *index) add(s *scope) error {
	x.scopes = append(x.scopes, s)
	for name, r := range s.Recipes {
		if r != nil {
			x.nodes[s.prefix+name] = &node{recipe: r, scope: s, path: s.prefix + name}
		}
	}
	for _, source := range s.source.Sources {
		for _, h := range source.recipes {
			if n := x.nodes[s.prefix+h.name]; n != nil {
				n.headers = append(n.headers, h)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Modules)) {
		source := s.source.Modules[name]
		if source == nil || s.Modules[name] == nil {
			return fmt.Errorf("runclerk cannot find the source of module %s%s", s.prefix, name)
		}
		private := s.private || source.Private || strings.HasPrefix(name, "_")
		if err := x.add(&scope{s.Modules[name], source, s.prefix + name + "::", private}); err != nil {
			return err
		}
	}
	return nil
}

func (x *index) linkAliases(s *scope) {
	for _, source := range s.source.Sources {
		for name, target := range source.aliases {
			a, dumped := s.Aliases[name]
			n := x.nodes[s.prefix+target]
			if dumped && n != nil && n.Name == lastName(a.Target) && !s.private && name[0] != '_' && !a.Attributes.has("private") {
				n.aliases = append(n.aliases, s.prefix+name)
			}
		}
	}
}

// resolve returns the recipes that a dependency may mean. Where the source does not settle it,
// that is every recipe of the name: too many is the safe side for a deny list and for arguments.
func (x *index) resolve(from *node, dumped string) []*node {
	name := lastName(dumped)
	var found []*node
	settled := len(from.headers) > 0
	for _, h := range from.headers {
		for _, path := range h.paths {
			if lastName(path) != name {
				continue
			}
			if n := x.nodes[from.prefix+path]; n != nil {
				found = append(found, n)
			} else if path != name {
				settled = false // the path goes through a module's alias
			}
		}
	}
	if settled && len(found) > 0 {
		return found
	}
	x.steps += len(x.nodes)
	for _, n := range x.nodes {
		if n.Name == name {
			found = append(found, n)
		}
	}
	return found
}

func lastName(path string) string { return path[strings.LastIndexByte(path, ':')+1:] }

func (n *node) task() wire.Task {
	t := wire.Task{Name: n.path, Description: n.description(), Confirm: n.Attributes.has("confirm")}
	t.Aliases = slices.Compact(slices.Sorted(slices.Values(n.aliases)))
	for _, a := range n.Attributes {
		if a.name == "group" {
			t.Groups = append(t.Groups, a.value.literal)
		}
		if a.name == "confirm" {
			t.Question = a.value.literal
		}
	}
	t.Text = n.text()
	switch {
	case n.Private || n.private:
		t.Exposure = wire.Private
	case slices.Contains(t.Groups, agentMarker) || n.commented():
		t.Exposure = wire.Marked
	default:
		t.Exposure = wire.Unmarked
	}
	reached := map[*node]bool{}
	n.reach(reached)
	for d := range reached {
		t.Depends = append(t.Depends, d.path)
		t.Confirm = t.Confirm || d.Attributes.has("confirm")
	}
	slices.Sort(t.Depends)
	for _, p := range n.Parameters {
		t.Parameters = append(t.Parameters, p.describe())
		t.EndOptions = t.EndOptions || p.Long != "" || p.Short != ""
	}
	return t
}

// text returns the recipe as written. If it is defined more than once, that is each definition.
func (n *node) text() string {
	var texts []string
	for _, h := range n.headers {
		texts = append(texts, h.text)
	}
	return strings.Join(texts, "\n\n")
}

func (n *node) reach(reached map[*node]bool) {
	for _, candidates := range n.needs {
		for _, d := range candidates {
			if !reached[d] {
				reached[d] = true
				d.reach(reached)
			}
		}
	}
}

// commented reports whether the marker comment is above the recipe. If the recipe has several definitions, the dump
// does not say which one counts. Then the comment must be on all of them, or be the dumped doc.
func (n *node) commented() bool {
	marked := 0
	for _, h := range n.headers {
		if slices.Contains(h.comments, markerComment) {
			marked++
		}
	}
	return marked > 0 && (marked == len(n.headers) || n.Doc == markerComment)
}

// description is the doc, or the comment above a marker that took the doc's place.
func (n *node) description() string {
	if n.Doc != markerComment {
		return n.Doc
	}
	for _, h := range n.headers {
		if !slices.Contains(h.comments, markerComment) {
			continue
		}
		for _, c := range slices.Backward(h.comments) {
			if c != markerComment && !strings.HasPrefix(c, "!") {
				return c
			}
		}
	}
	return ""
}

var alternatives = lazy.Regexp(`^[\w-]+(\|[\w-]+)*$`)

func (p parameter) describe() wire.Parameter {
	out := wire.Parameter{
		Name: p.Name, Help: p.Help, Long: p.Long, Short: p.Short,
		Required: p.Default == nil && !p.Flag && (p.Kind != "star" || p.Min > 0),
		Variadic: p.variadic(),
		Switch:   p.Flag || p.Value != nil,
		Pattern:  strings.Join(p.Pattern, "|"),
	}
	if p.Default != nil && p.Default.isLiteral && !out.Switch {
		out.Default = &p.Default.literal
	}
	if alternatives().MatchString(out.Pattern) {
		out.Choices, out.Pattern = strings.Split(out.Pattern, "|"), ""
	}
	return out
}
