// Package terminal writes for people at a terminal: tables that fit, progress bars and questions.
// Nothing that passes through it can move the cursor or hide text, whoever wrote it.
package terminal

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/runclerk/runclerk/events/display"
)

// Line returns text as one line, with control and direction characters written out as escapes.
func Line(text string) string { return display.Visible(text, "") }

// Text is [Line] for text whose newlines and tabs belong to it.
func Text(text string) string { return display.Visible(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

// Is reports whether a file is a terminal.
func Is(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Width returns how many columns f has, or zero if it is not a terminal and COLUMNS is not set.
func Width(f *os.File) int {
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	width, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	return width
}

const gap = 2

// Table writes rows in columns. With a width, columns are cut until the table fits.
func Table(w io.Writer, width int, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = Line(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	if width > 0 {
		fit(widths, width)
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = ansi.Truncate(cell, widths[i], "…")
			line.WriteString(cell + strings.Repeat(" ", max(0, widths[i]-ansi.StringWidth(cell))+gap))
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
	return out.Flush()
}

// fit cuts long text first, then the last column, and only then such things as times and ids.
func fit(widths []int, width int) {
	excess := gap*(len(widths)-1) - width
	for i := range widths {
		widths[i] = min(widths[i], width)
		excess += widths[i]
	}
	cut := func(columns []int, least int) {
		for ; excess > 0 && len(columns) > 0 && slices.Max(columns) > least; excess-- {
			columns[slices.Index(columns, slices.Max(columns))]--
		}
	}
	cut(widths, 20)
	cut(widths[max(0, len(widths)-1):], 10)
	cut(widths, 1)
}

// A Progress draws a bar on a terminal, once the work has proved long enough to want one.
type Progress struct {
	out   *os.File
	label string
	began time.Time
	bar   *progressbar.ProgressBar
}

// NewProgress returns a bar that is not yet drawn.
func NewProgress(out *os.File, label string) *Progress {
	return &Progress{out: out, label: label, began: time.Now()}
}

// Set says how much is done.
func (p *Progress) Set(done, total uint64) {
	if p.bar == nil && total > 0 && time.Since(p.began) > 300*time.Millisecond && Is(p.out) {
		p.bar = progressbar.NewOptions(1000, progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(p.label),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	if p.bar != nil && total > 0 {
		_ = p.bar.Set(int(min(done, total) * 1000 / total)) // A bar that cannot be drawn is no reason to stop.
	}
}

// Close removes the bar.
func (p *Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}

// Confirm asks a question whose default is no. It returns [io.EOF] if nobody is there to answer.
func Confirm(in *bufio.Reader, out io.Writer, question string) (bool, error) {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer, err := in.ReadString('\n')
	if err != nil && answer == "" {
		fmt.Fprintln(out)
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}
