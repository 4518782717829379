package justfile

import (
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
}

func (t token) is(value string) bool { return t.kind != text && t.value == value }

// A lexer splits a justfile into its top-level lines. It accepts anything: just reports the errors.
type lexer struct{ rest string }

// line returns the tokens up to the next line break outside brackets and strings.
func (l *lexer) line() []token {
	var tokens []token
	depth := 0
	for l.rest != "" {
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
			tokens = append(tokens, token{comment, strings.TrimSpace(l.take(len(line))[1:])})
		case isQuote(c):
			tokens = append(tokens, token{text, l.text()})
		case isNameStart(c):
			n := 1
			for n < len(l.rest) && (isNameStart(l.rest[n]) || strings.IndexByte("-0123456789", l.rest[n]) >= 0) {
				n++
			}
			tokens = append(tokens, token{identifier, l.take(n)})
		case strings.HasPrefix(l.rest, "::") || strings.HasPrefix(l.rest, ":="):
			tokens = append(tokens, token{punctuation, l.take(2)})
		default:
			depth += bracket(c)
			tokens = append(tokens, token{punctuation, l.take(1)})
		}
	}
	return tokens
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

func (l *lexer) skipInterpolation() {
	for l.rest != "" && !strings.HasPrefix(l.rest, "}}") {
		if isQuote(l.rest[0]) {
			l.text()
		} else {
			l.take(1)
		}
	}
}

// text reads a string or a backtick.
func (l *lexer) text() string {
	quote := l.rest[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(l.rest, triple) {
		quote = triple
	}
	l.take(len(quote))
	n := 0
	for n < len(l.rest) && !strings.HasPrefix(l.rest[n:], quote) {
		if quote[0] == '"' && l.rest[n] == '\\' {
			n++
		}
		n++
	}
	value := l.take(n)
	l.take(len(quote))
	if quote[0] == '"' && strings.Contains(value, `\`) {
		if cooked, err := strconv.Unquote(`"` + value + `"`); err == nil {
			return cooked
		}
	}
	return value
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
