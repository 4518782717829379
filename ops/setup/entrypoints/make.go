package entrypoints

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
)

// usualTargets count even in a makefile that does not call them phony.
var usualTargets = []string{"all", "build", "test", "check", "lint", "fmt", "format", "clean"}

// makeTargets returns the targets that are phony, described or usual. They take no arguments,
// since make runs a word such as X=$(shell ...) whatever the makefile says.
func makeTargets(project fs.FS) (entries []Entry, err error) {
	_, text, err := readFirst(project, "GNUmakefile", "makefile", "Makefile")
	m := scanMakefile(text)
	for _, target := range m.targets {
		if m.phony[target] || m.descriptions[target] != "" || slices.Contains(usualTargets, target) {
			entries = append(entries, Entry{Name: target, Tool: "make", Run: []string{"make", target}, Description: m.descriptions[target]})
		}
	}
	return entries, err
}

type makefile struct {
	targets      []string // in the order of their first rule
	phony        map[string]bool
	descriptions map[string]string // every target has an entry
}

// scanMakefile takes a description from a ## comment after a rule's prerequisites, or else from one above the rule.
func scanMakefile(text string) makefile {
	m := makefile{phony: map[string]bool{}, descriptions: map[string]string{}}
	above, defining := "", false
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		code, comment, _ := strings.Cut(line, "#")
		description, described := strings.CutPrefix(comment, "#")
		description = strings.Trim(description, "# \t\n")
		if !described || strings.HasPrefix(description, "@") { // "##@" heads a section.
			description = ""
		}
		words := strings.Fields(code)
		targets, prerequisites := parseRule(code)
		switch {
		case defining:
			defining = !slices.Contains(words, "endef")
		case strings.HasPrefix(line, "\t"): // It is part of a recipe.
			above = ""
		case slices.Contains(words[:min(len(words), 2)], "define"):
			defining = true
		case len(words) == 0:
			above = description
		case slices.Contains(targets, ".PHONY"):
			for _, target := range prerequisites {
				m.phony[target] = true
			}
		default:
			m.add(targets, cmp.Or(description, above))
			above = ""
		}
	}
	return m
}

func (m *makefile) add(targets []string, description string) {
	for _, target := range targets {
		earlier, known := m.descriptions[target]
		if !known {
			m.targets = append(m.targets, target)
		}
		m.descriptions[target] = cmp.Or(earlier, strings.TrimPrefix(description, target+": "))
	}
}

// parseRule returns nothing for a line that is no rule, or whose targets only make can work out.
func parseRule(code string) (targets, prerequisites []string) {
	before, after, found := strings.Cut(code, ":")
	after = strings.TrimLeft(after, ":")
	if !found || strings.ContainsAny(before, "=$(") || strings.HasPrefix(after, "=") {
		return nil, nil
	}
	return strings.Fields(before), strings.Fields(after)
}
