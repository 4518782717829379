// Package display makes other people's text safe and short enough to show: output, paths and
// arguments. It knows nothing of executions, and does no I/O.
package display

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Plain returns output as valid text with no escape sequences and no control characters, other
// than newlines, tabs and carriage returns.
func Plain(output []byte) string {
	text := strings.ToValidUTF8(string(output), "\uFFFD")
	if strings.IndexByte(text, ansi.ESC) >= 0 {
		// Line by line, so that a sequence that never ends cannot swallow the rest.
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = ansi.Strip(line)
		}
		text = strings.Join(lines, "\n")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' {
			return -1
		}
		return r
	}, text)
}

// EndLine returns text that is empty or ends with a newline.
func EndLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// PartialRune returns how many bytes at the end of data begin a character and do not finish it.
func PartialRune(data []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(data); n++ {
		if last := data[len(data)-n:]; utf8.RuneStart(last[0]) {
			if utf8.FullRune(last) {
				return 0
			}
			return n
		}
	}
	return 0
}

// Clip returns at most so many bytes of text, and an ellipsis if there was more.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}

// Quote returns a word as a person would type it in a shell.
func Quote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./:=@+,-", r)
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
