package display

import (
	"strconv"
	"strings"
	"unicode"
)

// Visible returns text with its control and direction characters written out as escapes, but for
// those in keep. None of it can then move a cursor, or hide or reorder what a person reads.
func Visible(text, keep string) string {
	var b strings.Builder
	b.Grow(len(text))
	for _, r := range text {
		if (r < ' ' || r > '~') && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
