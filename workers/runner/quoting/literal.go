package quoting

import (
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// A literal is a stretch of a shell word with no expansion in it.
type literal struct {
	source string // as the script has it
	text   string // as a program gets it
	bare   string // the characters that nothing quotes, and every dollar sign that is not escaped
	quote  byte   // the one that is still open at its end, or zero
}

// scanLiteral reads up to the end of the word or its next expansion, starting inside the given quote.
func scanLiteral(source string, quote byte) literal {
	var text, bare strings.Builder
	i := 0
	for ; i < len(source) && !endsLiteral(source[i:], quote); i++ {
		switch c := source[i]; {
		case c == quote && quote != 0:
			quote = 0
		case quote == '\'':
			text.WriteByte(c)
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == '\\' && i+1 < len(source) && (quote == 0 || strings.IndexByte("\"$`\\\n", source[i+1]) >= 0):
			i++
			if source[i] != '\n' {
				text.WriteByte(source[i])
			}
		default:
			text.WriteByte(c)
			if quote == 0 || c == '$' {
				bare.WriteByte(c)
			}
		}
	}
	return literal{source[:i], text.String(), bare.String(), quote}
}

// scanDocument reads the lines of a here-document. It stops at one that only starts with the
// delimiter, and at a control character that bash uses itself: either can end one for some shell.
func scanDocument(source, delimiter string) literal {
	end := 0
	for line := range strings.Lines(source) {
		if strings.HasPrefix(strings.TrimLeft(line, "\t"), delimiter) || strings.ContainsAny(line, "\x01\x7f") {
			break
		}
		end += len(line)
	}
	return literal{source: source[:end], text: source[:end]}
}

func endsLiteral(rest string, quote byte) bool {
	switch c := rest[0]; {
	case quote == '\'':
		return false
	case c == '$': // Before these it is only a dollar sign, as at the end of a regular expression.
		return len(rest) > 1 && strings.IndexByte(" /|)", rest[1]) < 0 && (quote != '"' || rest[1] != '"')
	default:
		return c == '`' || quote == 0 && strings.IndexByte(" \t\n;&|<>()", c) >= 0
	}
}

var (
	activeCharacter = lazy.Regexp(`^#|[*?[~$\\]`)
	braceExpansion  = lazy.Regexp(`(?s)\{.*(,|\.\.).*\}`)
)

// admits reports whether a shell reads given as plain text. given has values where l has their stand-ins.
func (l literal) admits(given literal, values []Value, expandsBraces bool) bool {
	switch {
	case l.quote != given.quote,
		!slices.Equal(activeCharacter().FindAllString(l.bare, -1), activeCharacter().FindAllString(given.bare, -1)),
		expandsBraces && braceExpansion().MatchString(given.bare) && !braceExpansion().MatchString(l.bare):
		return false
	case alike(StandIn(l.text), StandIn(given.text)): // Every character arrives.
		return true
	case given.bare == given.source && strings.HasPrefix(l.text, StandIn(given.text)): // White space was cut off.
		return false
	}
	// Either a template changed the value, as it may, or the shell took some of it for quoting.
	return !slices.ContainsFunc(values, func(v Value) bool {
		return strings.Count(given.source, v.Text) > strings.Count(given.text, v.Text)
	})
}

// refusal describes the quotes that are open where given first differs from l.
func (l literal) refusal(given literal, quote byte, name string) *Refusal {
	same := 0
	for same < min(len(l.source), len(given.source)) && l.source[same] == given.source[same] {
		same++
	}
	switch scanLiteral(l.source[:same], quote).quote {
	case '\'':
		return &Refusal{Name: name, Cause: "it is pasted between single quotes", Characters: "'"}
	case '"':
		return &Refusal{Name: name, Cause: "it is pasted between double quotes", Characters: "\"$`\\"}
	}
	return &Refusal{Name: name, Cause: "it is pasted outside any quotes"}
}
