package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a text file's content as UTF-8, whichever byte order mark it was saved with.
func Text(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), content)
	return text, err
}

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

// String returns the excerpt as plain text. Where it skips, it cuts at the end of a line if one is
// near, and always between characters.
func (e Excerpt) String() string {
	if e.Skipped == 0 {
		return Plain(slices.Concat(e.Head, e.Tail))
	}
	const near = 160
	head, tail := e.Head, e.Tail
	if i := bytes.LastIndexByte(head, '\n'); i >= 0 && len(head)-i <= near {
		head = head[:i+1]
	} else {
		head = head[:len(head)-PartialRune(head)]
	}
	if i := bytes.IndexByte(tail, '\n'); i >= 0 && i < near && i+1 < len(tail) {
		tail = tail[i+1:]
	}
	for n := 1; n < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); n++ {
		tail = tail[1:]
	}
	skipped := e.Skipped + int64(len(e.Head)-len(head)+len(e.Tail)-len(tail))
	return fmt.Sprintf("%s[… %d bytes left out …]\n%s", EndLine(Plain(head)), skipped, Plain(tail))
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
