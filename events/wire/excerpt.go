package wire

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/runclerk/runclerk/events/display"
)

// An Excerpt is part of one stream: Head, then Skipped bytes left out, then Tail.
type Excerpt struct {
	Head    []byte `json:"head,omitempty"`
	Skipped int64  `json:"skipped,omitempty"`
	Tail    []byte `json:"tail,omitempty"`
}

// String returns the excerpt as plain text. Where it skips, it cuts at the end of a line if one is
// near, and always between characters.
func (e Excerpt) String() string {
	if e.Skipped == 0 {
		return display.Plain(slices.Concat(e.Head, e.Tail))
	}
	const near = 160
	head, tail := e.Head, e.Tail
	if i := bytes.LastIndexByte(head, '\n'); i >= 0 && len(head)-i <= near {
		head = head[:i+1]
	} else {
		head = head[:len(head)-display.PartialRune(head)]
	}
	if i := bytes.IndexByte(tail, '\n'); i >= 0 && i < near && i+1 < len(tail) {
		tail = tail[i+1:]
	}
	for n := 1; n < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); n++ {
		tail = tail[1:]
	}
	skipped := e.Skipped + int64(len(e.Head)-len(head)+len(e.Tail)-len(tail))
	return fmt.Sprintf("%s[… %d bytes left out …]\n%s", display.EndLine(display.Plain(head)), skipped, display.Plain(tail))
}
