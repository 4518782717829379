package terminal

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	quoteMark     = "    | "
	continuedMark = "    : "
)

// Quote returns [Text] with a bar before each line, so that none can pass for runclerk's own words.
// With a width, it also breaks long lines and marks their other rows. A terminal would start those
// at its edge, where text after enough spaces would look like a line of its own.
func Quote(text string, width int) string {
	var b strings.Builder
	for line := range strings.Lines(Text(text)) {
		line = strings.TrimSuffix(line, "\n")
		if room := width - len(quoteMark); room > 1 {
			line = ansi.Hardwrap(strings.ReplaceAll(line, "\t", "    "), room, true)
		}
		b.WriteString(quoteMark + strings.ReplaceAll(line, "\n", "\n"+continuedMark) + "\n")
	}
	return b.String()
}
