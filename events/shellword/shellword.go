// Package shellword reads the words of a parsed shell script. It expands nothing, and does no I/O.
package shellword

import "mvdan.cc/sh/v3/syntax"

// Literal returns a word's text without quotes, up to its first expansion, and whether that is all of it.
func Literal(parts []syntax.WordPart) (text string, whole bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			inner, whole := Literal(part.Parts)
			text += inner
			if !whole {
				return text, false
			}
		default:
			return text, false
		}
	}
	return text, true
}
