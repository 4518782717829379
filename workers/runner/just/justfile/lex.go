package justfile

import (
	"math"
	"strconv"
	"strings"
)

type tokenKind int

const (
	punctuation tokenKind = iota
	identifier
	text
	comment
)

type token struct {
	kind  tokenKind
	value string // for a text, with its escapes resolved
	// inexact is set if just may compute a different value for this text.
	inexact bool
}

func (t token) is(value string) bool { return t.kind != text && t.value == value }

// A lexer splits a justfile into its top-level lines. It accepts anything: just reports the errors.
type lexer struct {
	rest    string
	nesting int // of the format strings that it is in
}

// line returns the tokens up to the next line break outside brackets and strings.
func (l *lexer) line() []token { return l.lineUpTo(math.MaxInt) }

func (l *lexer) lineUpTo(maxTokens int) []token {
	var tokens []token
	depth := 0
	for l.rest != "" && len(tokens) < maxTokens {
		switch c := l.rest[0]; {
		case c == '\n' && depth <= 0:
			l.take(1)
			return tokens
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			l.take(1)
		case c == '\\':
			l.rest = strings.TrimPrefix(strings.TrimLeft(l.rest[1:], " \t\r"), "\n")
		case c == '#':
			line, _, _ := strings.Cut(l.rest, "\n")
			tokens = append(tokens, token{kind: comment, value: strings.TrimSpace(l.take(len(line))[1:])})
		default:
			depth += bracket(c)
			tokens = append(tokens, l.token())
		}
	}
	return tokens
}

// token reads a text, a name or a punctuation mark.
func (l *lexer) token() token {
	switch c := l.rest[0]; {
	case isQuote(c):
		return l.text(false)
	case strings.HasPrefix(l.rest, `f"`) || strings.HasPrefix(l.rest, "f'"):
		l.take(1)
		return l.text(true)
	case isNameStart(c):
		n := 1
		for n < len(l.rest) && (isNameStart(l.rest[n]) || strings.IndexByte("-0123456789", l.rest[n]) >= 0) {
			n++
		}
		return token{kind: identifier, value: l.take(n)}
	case strings.HasPrefix(l.rest, "::") || strings.HasPrefix(l.rest, ":="):
		return token{kind: punctuation, value: l.take(2)}
	}
	return token{kind: punctuation, value: l.take(1)}
}

// skipBody passes over a recipe's indented lines. Only an interpolation can carry one on to a
// line that is not indented.
func (l *lexer) skipBody() {
	for l.rest != "" && strings.IndexByte(" \t\r\n", l.rest[0]) >= 0 {
		for l.rest != "" && l.rest[0] != '\n' {
			switch {
			case strings.HasPrefix(l.rest, "{{{{"):
				l.take(4)
			case strings.HasPrefix(l.rest, "{{"):
				l.skipInterpolation()
			default:
				l.take(1)
			}
		}
		l.take(1)
	}
}

// skipInterpolation passes over "{{", an expression and "}}".
func (l *lexer) skipInterpolation() {
	l.take(2)
	for depth := 0; l.rest != "" && (depth > 0 || !strings.HasPrefix(l.rest, "}}")); {
		depth += bracket(l.rest[0])
		l.token()
	}
	l.take(2)
}

// text reads a string or a backtick. A format string has interpolations, with strings of their own.
func (l *lexer) text(format bool) token {
	const maxNesting = 64
	quote := l.rest[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(l.rest, triple) {
		quote = triple
	}
	l.take(len(quote))
	start := l.rest
	for l.rest != "" && !strings.HasPrefix(l.rest, quote) {
		switch {
		case quote[0] == '"' && l.rest[0] == '\\':
			l.take(2)
		case format && strings.HasPrefix(l.rest, "{{{{"):
			l.take(4)
		case format && strings.HasPrefix(l.rest, "{{") && l.nesting < maxNesting:
			l.nesting++
			l.skipInterpolation()
			l.nesting--
		default:
			l.take(1)
		}
	}
	t := token{kind: text, value: start[:len(start)-len(l.rest)]}
	l.take(len(quote))
	unindented := len(quote) == 3 && (strings.Contains(t.value, "\n") || strings.TrimSpace(t.value) != t.value)
	t.inexact = format || unindented || quote[0] == '`'
	if quote[0] == '"' && strings.Contains(t.value, `\`) {
		cooked, err := strconv.Unquote(`"` + t.value + `"`)
		if err != nil {
			t.inexact = true
		} else {
			t.value = cooked
		}
	}
	return t
}

func (l *lexer) take(n int) string {
	n = min(n, len(l.rest))
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

func isQuote(c byte) bool { return c == '\'' || c == '"' || c == '`' }

func isNameStart(c byte) bool { return c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z' }

func bracket(c byte) int {
	switch c {
	case '(', '[', '{':
		return 1
	case ')', ']', '}':
		return -1
	}
	return 0
}
