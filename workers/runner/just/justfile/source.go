// Package justfile turns just's JSON dump into tasks. It also scans the source for the few things
// that the dump leaves out: imports, comments, a module's privacy and the paths in aliases and
// dependencies. It reads no file and runs nothing.
package justfile

import (
	"runtime"
	"slices"
	"strings"
)

// agentMarker opens a recipe to agents, as a group or, in brackets, as a comment.
const agentMarker = "allow-agent"

const markerComment = "[" + agentMarker + "]"

// A Source is what one file says and the dump does not.
type Source struct {
	References []Reference
	// Unreadable is the first line of an optional import or mod statement in a form that we do not
	// know. A file could appear at its path unnoticed.
	Unreadable string
	// Texts holds the strings and backticks outside the recipes' bodies and attributes.
	Texts []string

	functions      functions
	recipes        []header
	aliases        map[string]string // name to the target's path
	privateAliases map[string]bool
	interpreter    []string // set script-interpreter; a lone "" if it is not literal
}

// A header is one definition of a recipe.
type header struct {
	name     string
	comments []string // those directly above it, among its attributes or not
	paths    []string // every name after the colon, its dependencies among them
	text     string   // all of it as written, from its comments and attributes to the end of its body
}

// Scan reads a justfile's top-level items. Those for another operating system are left out,
// except for references: an older just follows those all the same, or refuses them.
func Scan(content []byte) *Source {
	all := strings.TrimPrefix(string(content), "\ufeff")
	l := lexer{rest: all}
	s := &Source{aliases: map[string]string{}, privateAliases: map[string]bool{}}
	var comments, attributes []string
	start := l.rest // where the next item begins, with its comments and attributes
	for l.rest != "" {
		line := l.line()
		if len(line) > 0 && line[0].kind == comment {
			comments = append(comments, line[0].value)
			continue
		}
		line = slices.DeleteFunc(line, func(t token) bool { return t.kind == comment })
		if len(line) > 0 && line[0].is("[") {
			attributes = append(attributes, attributeNames(line)...)
			continue
		}
		for _, t := range line {
			if t.kind == text {
				s.Texts = append(s.Texts, t.value)
			}
		}
		recipes := len(s.recipes)
		if len(line) > 0 && s.item(line, comments, attributes) {
			l.skipBody()
		}
		if len(s.recipes) > recipes {
			s.recipes[recipes].text = strings.TrimSpace(start[:len(start)-len(l.rest)])
		}
		comments, attributes, start = nil, nil, l.rest
	}
	s.guessReferences(all)
	s.functions = findFunctions(all)
	return s
}

// item records one item, and reports whether it is a recipe.
func (s *Source) item(line []token, comments, attributes []string) bool {
	colon, assigns := topLevel(line, ":"), topLevel(line, ":=")
	switch {
	case assigns == 2 && line[0].is("alias") && enabled(attributes):
		s.aliases[line[1].value] = strings.Join(paths(line[3:]), "")
		s.privateAliases[line[1].value] = slices.Contains(attributes, "private") || strings.HasPrefix(line[1].value, "_")
	case assigns == 2 && line[0].is("set") && line[1].is("script-interpreter") && enabled(attributes):
		s.interpreter = []string{""}
		if len(line) > 5 && line[4].kind == text && (line[5].is(",") || line[5].is("]")) {
			s.interpreter = nil
			for _, t := range line[4:] {
				if t.kind == text {
					s.interpreter = append(s.interpreter, t.value)
				}
			}
		}
	case assigns >= 0:
	case colon > 0:
		name := line[0]
		if name.is("@") {
			name = line[1]
		}
		if enabled(attributes) {
			s.recipes = append(s.recipes, header{name: name.value, comments: comments, paths: paths(line[colon+1:])})
		}
		return true
	case line[0].is("import") || line[0].is("mod"):
		if r, ok := parseReference(line); ok {
			r.Private, r.Optional = slices.Contains(attributes, "private"), r.Optional || !enabled(attributes)
			s.References = append(s.References, r)
		}
	}
	return false
}

// topLevel returns the index of the first such token outside brackets, or -1.
func topLevel(line []token, value string) int {
	depth := 0
	for i, t := range line {
		if depth == 0 && t.is(value) {
			return i
		}
		if t.kind == punctuation {
			depth += bracket(t.value[0])
		}
	}
	return -1
}

func attributeNames(line []token) []string {
	var names []string
	depth := 0
	for i, t := range line {
		if t.kind == punctuation {
			depth += bracket(t.value[0])
		} else if t.kind == identifier && depth == 1 && (line[i-1].is("[") || line[i-1].is(",")) {
			names = append(names, t.value)
		}
	}
	return names
}

// paths returns the names among the tokens, with those that "::" joins as one.
func paths(tokens []token) []string {
	var found []string
	for i, t := range tokens {
		switch {
		case t.kind != identifier:
		case len(found) > 0 && tokens[i-1].is("::"):
			found[len(found)-1] += "::" + t.value
		default:
			found = append(found, t.value)
		}
	}
	return found
}

func enabled(attributes []string) bool {
	here := []string{"unix", strings.Replace(runtime.GOOS, "darwin", "macos", 1)}
	systems := []string{"android", "dragonfly", "freebsd", "linux", "macos", "netbsd", "openbsd", "unix", "windows"}
	among := func(names []string) bool {
		return slices.ContainsFunc(attributes, func(a string) bool { return slices.Contains(names, a) })
	}
	return among(here) || !among(systems)
}
