package quoting

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/lazy"
)

const (
	otherCommands = "a condition on it changes the task's commands, so they cannot be compared with those for a harmless value"
	noWord        = "it is pasted where quotes do not protect it (a here-document, a comment, backquotes, ${...} or arithmetic), or a condition on it changes the command"
)

// Compare returns a [*Refusal] unless each of the actual scripts is one of those that the runner
// made for the stand-ins, with other literal text, and [Follow] finds that text only used as data.
//
// Only the stand-ins' scripts are parsed. They show where literal text may appear, and the rest of an actual script
// must be the same, so no value has to be parsed as shell code.
func Compare(standIns, actual []Script, values []Value) error {
	if len(standIns) != len(actual) {
		return &Refusal{Cause: otherCommands}
	}
	for i, script := range actual {
		refusal := standIns[i].compare(script.Text, values)
		// Tasks that run side by side are printed in any order.
		if refusal != nil && !slices.ContainsFunc(standIns, func(other Script) bool {
			return slices.Equal(other.Interpreter, script.Interpreter) && maps.Equal(other.Variables, script.Variables) &&
				other.compare(script.Text, values) == nil
		}) {
			return refusal
		}
	}
	return nil
}

func (s Script) compare(actual string, values []Value) *Refusal {
	if alike(s.Text, actual) {
		return s.follow(values)
	}
	file, refusal := s.parse(nameIn(s.Text, values))
	if refusal != nil {
		return refusal
	}
	braces, done := expandsBraces(s.Interpreter), 0
	// A value that ends its quotes early shows only in the text after them.
	var suspect *Refusal
	for _, start := range append(literalStarts(s.Text, file), literalStart{offset: len(s.Text)}) {
		if start.offset < done {
			continue
		}
		between := s.Text[done:start.offset]
		if !alike(between, actual[:min(len(between), len(actual))]) {
			return cmp.Or(suspect, &Refusal{Name: nameIn(between, values), Cause: noWord})
		}
		harmless, given := start.scan(s.Text[start.offset:]), start.scan(actual[len(between):])
		done, actual = start.offset+len(harmless.source), actual[len(between)+len(given.source):]
		if harmless.source == "" && given.source != "" {
			return cmp.Or(suspect, &Refusal{Cause: otherCommands})
		} else if alike(harmless.source, given.source) {
			continue
		}
		suspect = harmless.refusal(given, start.quote, nameIn(harmless.text, values))
		// With other text around the value, a here-document is likely a program in some other language.
		if start.delimiter != "" && !slices.ContainsFunc(values, func(v Value) bool { return given.text == v.Text+"\n" }) {
			return &Refusal{Name: suspect.Name, Cause: "it is pasted into a here-document, and is not all of it or has a line that could end it"}
		}
		if !harmless.admits(given, values, braces) {
			return suspect
		}
		s.pasted = append(s.pasted, span{start.offset, done, suspect.Name})
		if alike(StandIn(harmless.text), StandIn(given.text)) {
			suspect = nil // All of the value has arrived.
		}
	}
	if actual != "" {
		return cmp.Or(suspect, &Refusal{Cause: noWord})
	}
	return s.followParsed(file, values)
}

// TakeQuoted reports whether the values, as [Quote] returns them, are data wherever the outlines have one.
func TakeQuoted(values []Value, outlines ...Script) bool {
	for _, s := range outlines {
		if len(s.pasted) > 0 && !s.pastesOutsideQuotes() || s.follow(values) != nil {
			return false
		}
	}
	return true
}

func (s Script) pastesOutsideQuotes() bool {
	file, refusal := s.parse("")
	if refusal != nil {
		return false
	}
	starts := literalStarts(s.Text, file)
	for _, paste := range s.pasted {
		next := sort.Search(len(starts), func(i int) bool { return starts[i].offset > paste.start })
		if next == 0 || starts[next-1].delimiter != "" {
			return false
		}
		before := s.Text[starts[next-1].offset:paste.start]
		if l := starts[next-1].scan(before); l.source != before || l.quote != 0 || strings.TrimRight(before, `\$`) != before {
			return false
		}
	}
	return true
}

// alike reports whether two texts differ in hexadecimal digits at most. Templates can make
// identifiers and times, which no two expansions share.
func alike(a, b string) bool {
	const digits = "0123456789abcdefABCDEF"
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if a[i] != b[i] && (strings.IndexByte(digits, a[i]) < 0 || strings.IndexByte(digits, b[i]) < 0) {
			return false
		}
	}
	return true
}

// nameIn returns the name of the value whose stand-in is in the text. If a template has changed
// the stand-in, it is a guess.
func nameIn(text string, values []Value) string {
	best, length := values[0].Name, 0
	for _, v := range values {
		if len(v.Text) > length && strings.Contains(text, StandIn(v.Text)) {
			best, length = v.Name, len(v.Text)
		}
	}
	return best
}

// expandsBraces reports whether a shell makes two words of {a,b}, which mise does not quote.
func expandsBraces(interpreter []string) bool {
	program := programOf(interpreter)
	if program == "sh" {
		program, _ = filepath.EvalSymlinks("/bin/sh") // If that fails, it may be any shell.
	}
	return filepath.Base(program) != "dash"
}

// A literalStart is a place where literal text may begin: at the start of a word, after an
// expansion, or in a here-document that expands nothing.
type literalStart struct {
	offset    int
	quote     byte   // the one that is open there, or zero
	delimiter string // of the here-document
}

func (start literalStart) scan(source string) literal {
	if start.delimiter != "" {
		return scanDocument(source, start.delimiter)
	}
	return scanLiteral(source, start.quote)
}

// quotedDelimiter matches the usual ways to keep a here-document from expanding anything.
var quotedDelimiter = lazy.Regexp(`^(?:'(\w+)'|"(\w+)"|\\(\w+))$`)

// literalStarts returns, in order, the places where quotes mean what they do in an ordinary word.
func literalStarts(text string, file *syntax.File) []literalStart {
	var starts []literalStart
	afterExpansions := func(parts []syntax.WordPart, quote byte) {
		for _, part := range parts {
			if isExpansion(part) {
				starts = append(starts, literalStart{offset: int(part.End().Offset()), quote: quote})
			}
		}
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if redirect, ok := node.(*syntax.Redirect); ok && redirect.Hdoc != nil {
			match := quotedDelimiter().FindStringSubmatch(text[redirect.Word.Pos().Offset():redirect.Word.End().Offset()])
			if match != nil {
				starts = append(starts, literalStart{offset: int(redirect.Hdoc.Pos().Offset()), delimiter: cmp.Or(match[1:]...)})
			}
		}
		if node == nil || rereads(node) {
			return false
		}
		switch node := node.(type) {
		case *syntax.Word:
			starts = append(starts, literalStart{offset: int(node.Pos().Offset())})
			afterExpansions(node.Parts, 0)
		case *syntax.DblQuoted:
			afterExpansions(node.Parts, '"')
		}
		return true
	})
	slices.SortStableFunc(starts, func(a, b literalStart) int { return a.offset - b.offset })
	return starts
}

func isExpansion(part syntax.WordPart) bool {
	switch part := part.(type) {
	case *syntax.Lit:
		return false
	case *syntax.SglQuoted:
		return part.Dollar
	case *syntax.DblQuoted:
		return part.Dollar
	}
	return true
}

// rereads reports whether quotes inside the node may mean something else than they do in an ordinary word.
func rereads(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.File, *syntax.Stmt, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell,
		*syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.WordIter, *syntax.CaseClause, *syntax.CaseItem,
		*syntax.FuncDecl, *syntax.TimeClause, *syntax.DeclClause, *syntax.TestClause, *syntax.UnaryTest,
		*syntax.BinaryTest, *syntax.ParenTest, *syntax.Word, *syntax.ArrayExpr, *syntax.ProcSubst:
		return false
	case *syntax.Assign:
		return node.Index != nil
	case *syntax.ArrayElem:
		return node.Index != nil
	case *syntax.DblQuoted:
		return node.Dollar
	case *syntax.CmdSubst:
		return node.Backquotes
	case *syntax.Redirect:
		return node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc
	}
	return true
}
