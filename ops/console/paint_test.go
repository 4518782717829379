package console

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/runclerk/runclerk/events/wire"
)

// painted returns what a page holds once the output has arrived in pieces of a size.
func painted(output string, size int) (html string) {
	var p painter
	var s screen
	for ; output != ""; output = output[min(size, len(output)):] {
		s = p.paint(wire.Passage{Pieces: []wire.Piece{{Data: []byte(output[:min(size, len(output))])}}})
		html += string(s.Lines)
	}
	return html + string(s.Rest)
}

func TestOutputKeepsItsColoursAndIsOtherwiseText(t *testing.T) {
	for output, want := range map[string]string{
		"<b>&'\"":                         "&lt;b&gt;&amp;&#39;&#34;",
		"\x1b[1;31ma\nb\x1b[m\x1b[Kc":     "<span class=\"ink c1 bold\">a</span>\n<span class=\"ink c1 bold\">b</span>c",
		"\x1b[92ma\x1b[39mb":              `<span class="ink c10">a</span>b`,
		"\x1b[38;5;2;4ma":                 `<span class="ink c2 underline">a</span>`,
		"\x1b[38:2::255:0:0ma":            `<span class="ink c9">a</span>`,
		"\x1b[31;41msame\x1b[0;8m hidden": `<span class="paper c1">same</span> hidden`,
		"a\x1b[2J\x1b]8;;x\ab\u202e\b":    `a\x1b[2J\x1b]8;;x\ab\u202e\b`,
		"secret\rcover\r\n\r\n日本\xff":     "secret\ncover\n\n日本\uFFFD",
	} {
		for _, size := range []int{1, len(output)} {
			if got := painted(output, size); got != want+"\n" {
				t.Errorf("%q in pieces of %d became\n%q, and should become\n%q", output, size, got, want+"\n")
			}
		}
	}
}

func TestALineWithNoEndIsBrokenBetweenCharacters(t *testing.T) {
	line := strings.Repeat("日", longestLine)
	if got := painted(line, 1000); strings.Count(got, "\n") != 4 || strings.ReplaceAll(got, "\n", "") != line {
		t.Errorf("it became %d lines of %d bytes", strings.Count(got, "\n"), len(got))
	}
}

func FuzzOutputMakesNoMarkupButSpans(f *testing.F) {
	f.Add("\x1b[38;2;1;2;3;48;5;999m<a>\x1b[38m\r\x1b[58:5:1;107m\x9b", 3)
	spans := regexp.MustCompile(`<span class="[a-z0-9 ]+">|</span>|[\n\t]`)
	f.Fuzz(func(t *testing.T, output string, size int) {
		text := spans.ReplaceAllString(painted(output, max(size, 1)), "")
		if strings.ContainsAny(text, `<>"`) || strings.ContainsFunc(text, unicode.IsControl) || !utf8.ValidString(text) {
			t.Errorf("%q became %q", output, text)
		}
	})
}
