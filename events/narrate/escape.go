package narrate

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape is stricter than [Visible], for text that a person must judge as code. It writes out as an
// escape all that would not appear as itself: bytes that are not UTF-8, control characters but newline
// and tab, characters with no width, and spaces other than the usual one.
func Escape(text string) string {
	var b strings.Builder
	b.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if appearsAsItself(r, size) {
			b.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

// emojiStyle follows many emoji, and is the one character with no width that ordinary text has.
const emojiStyle = '\ufe0f'

func appearsAsItself(r rune, size int) bool {
	if size == 1 {
		return r >= ' ' && r <= '~' || r == '\n' || r == '\t'
	}
	return r == emojiStyle || unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Path returns a file's path as a review writes it: in quotes if it is not plain. No two paths are
// written alike, so the result also serves to name the file.
func Path(path string) string {
	if Escape(path) != path || strings.ContainsAny(path, "\n\t\"") || strings.TrimSpace(path) != path {
		return strconv.QuoteToASCII(path)
	}
	return path
}
