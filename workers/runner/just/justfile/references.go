package justfile

import (
	"slices"
	"strings"
)

// A Reference is an import or mod statement.
type Reference struct {
	Module   string // empty for an import
	Path     string // as written; empty for a module in its usual place
	Expands  bool   // Path is an x'...' string
	Optional bool
	Private  bool
	// Guessed is set for text that only looks like a statement: as far as the lexer can tell, it
	// is part of a string or of a recipe.
	Guessed bool
}

// parseReference reads a line that starts with import or mod. It fails for any unknown form.
func parseReference(line []token) (r Reference, ok bool) {
	rest := line[1:]
	if len(rest) > 0 && rest[0].is("?") {
		r.Optional, rest = true, rest[1:]
	}
	if line[0].is("mod") {
		if len(rest) == 0 || rest[0].kind != identifier {
			return r, false
		}
		r.Module, rest = rest[0].value, rest[1:]
		if len(rest) == 0 || rest[0].kind == comment {
			return r, true
		}
	}
	if len(rest) > 0 && rest[0].is("x") {
		r.Expands, rest = true, rest[1:]
	}
	if len(rest) == 0 || rest[0].kind != text || rest[0].inexact {
		return r, false
	}
	r.Path = rest[0].value
	return r, r.Module != "" || r.Path != ""
}

// statementStarts returns up to limit offsets at which a reference may begin: a keyword at the start
// of a line, or before "?" anywhere, since an older just takes several statements on one line.
func statementStarts(content string, limit int) []int {
	var starts []int
	for _, keyword := range []string{"import", "mod"} {
		for rest := content; len(starts) < limit; {
			_, after, found := strings.Cut(rest, keyword)
			if !found {
				break
			}
			start := len(content) - len(after) - len(keyword)
			if start == 0 || content[start-1] == '\n' || strings.HasPrefix(strings.TrimLeft(after, " \t\r\n\\"), "?") {
				starts = append(starts, start)
			}
			rest = after
		}
	}
	return starts
}

// guessReferences adds everything else that looks like a reference, in any context, so that syntax which confuses the
// lexer cannot hide a file. That matters most for a missing optional file, which just does not report. A wrong guess
// only costs one more file to watch.
func (s *Source) guessReferences(content string) {
	// No justfile comes near these limits, which keep the work on a huge one small.
	const maxStatementBytes, maxStatements = 8 << 10, 10_000
	const maxTokens = 5 // as in: mod ? name x "path"
	type target struct{ module, path string }
	known := map[target]bool{}
	for _, r := range s.References {
		known[target{r.Module, r.Path}] = true
	}
	for i, start := range statementStarts(content, maxStatements+1) {
		statement := content[start:min(start+maxStatementBytes, len(content))]
		before := content[max(0, start-maxStatementBytes):start]
		before = before[strings.LastIndexByte(before, '\n')+1:]
		if i == maxStatements {
			s.noteUnreadable(statement)
		}
		l := lexer{rest: statement}
		line := l.lineUpTo(maxTokens)
		if strings.HasPrefix(strings.TrimSpace(before), "#") || !line[0].is("import") && !line[0].is("mod") {
			continue
		}
		r, ok := parseReference(line)
		switch {
		case ok && !known[target{r.Module, r.Path}]:
			known[target{r.Module, r.Path}] = true
			r.Guessed, r.Optional = true, true
			s.References = append(s.References, r)
		case !ok && r.Optional && before == "" && slices.ContainsFunc(line, func(t token) bool { return t.kind == text }):
			s.noteUnreadable(statement)
		}
	}
}

func (s *Source) noteUnreadable(statement string) {
	if s.Unreadable == "" {
		s.Unreadable, _, _ = strings.Cut(statement, "\n")
	}
}
