package display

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
	var base rune // the character just written as itself, on which a mark would sit
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if appearsAsItself(r, size, base) {
			b.WriteString(text[:size])
			base = r
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
			base = 0
		}
		text = text[size:]
	}
	return b.String()
}

const (
	// emojiStyle follows many emoji, and is the one character with no width that ordinary text has.
	emojiStyle = '\ufe0f'
	// blanks are symbols that fonts draw as nothing: the empty Braille cell, the object placeholder and the null notehead.
	blanks = "\u2800\ufffc\U0001d159"
)

// appearsAsItself is strict about a mark that sits on no letter. Between a space and a #, one would
// make a shell run what looks like a comment.
func appearsAsItself(r rune, size int, base rune) bool {
	switch {
	case size == 1:
		return r >= ' ' && r <= '~' || r == '\n' || r == '\t'
	case r == emojiStyle:
		return base > unicode.MaxASCII && base != emojiStyle
	case unicode.IsMark(r) && base <= unicode.MaxASCII && !unicode.IsLetter(base):
		return false
	}
	return unicode.IsPrint(r) && !strings.ContainsRune(blanks, r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Path returns a file's path as a review writes it: in quotes if it is not plain. No two paths are
// written alike, so the result also serves to name the file.
func Path(path string) string {
	if Escape(path) != path || strings.ContainsAny(path, "\n\t\"") || strings.TrimSpace(path) != path {
		return strconv.QuoteToASCII(path)
	}
	return path
}
