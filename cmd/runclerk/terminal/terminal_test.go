package terminal_test

import (
	"bufio"
	"flag"
	"io"
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
)

// The seed makes a run repeatable. Another can be given with -rapid.seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func TestATableFitsAndPassesNoControl(t *testing.T) {
	parts := rapid.SampledFrom([]string{"word", " ", "日本語", "e\u0301", "🙂", "\x1b[2J", "\n", "\r", "\t", "\u202e", "\u009b", "\x9b"})
	cell := rapid.Map(rapid.SliceOfN(parts, 0, 20), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		rows, width := rapid.SliceOfN(rapid.SliceOfN(cell, 7, 7), 1, 4).Draw(t, "rows"), rapid.IntRange(20, 200).Draw(t, "width")
		var out strings.Builder
		if err := terminal.Table(&out, width, rows); err != nil || strings.Count(out.String(), "\n") != len(rows) {
			t.Fatalf("%q: %v", out.String(), err)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if ansi.StringWidth(line) > width || strings.ContainsFunc(line, unicode.IsControl) || strings.Contains(line, "\u202e") || strings.ToValidUTF8(line, "") != line {
				t.Fatalf("%q", line)
			}
		}
	})
}

func TestTheLastColumnIsCutBeforeATime(t *testing.T) {
	var out strings.Builder
	_ = terminal.Table(&out, 45, [][]string{{"ABCDEFGH", "2027-01-02 14:30:05", strings.Repeat("x", 100)}})
	if want := "ABCDEFGH  2027-01-02 14:30:05  xxxxxxxxxxxxx…\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestTextKeepsItsLinesOnly(t *testing.T) {
	if got := terminal.Text("a\tb\r\n\x1b[1mé\rc"); got != "a\tb\n"+`\x1b[1mé\rc` {
		t.Errorf("got %q", got)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "YES\r\n": true, "yes": true, "\n": false, "yep\n": false, "": false} {
		if got, err := terminal.Confirm(bufio.NewReader(strings.NewReader(answer)), io.Discard, "?"); got != want || (err != nil) != (answer == "") {
			t.Errorf("%q: %t, %v", answer, got, err)
		}
	}
}
