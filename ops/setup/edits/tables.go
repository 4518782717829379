package edits

import (
	"errors"
	"strings"

	"github.com/runclerk/runclerk/events/display"
)

// RemoveTables is the Remove of a change that adds tables at the end of a TOML file.
func RemoveTables(text, before, after string) (string, error) {
	kept, rest, found := strings.Cut(text, strings.TrimPrefix(after, before))
	// Keys that follow belong to a table of ours, and would fall to the table above.
	if rest = strings.TrimSpace(rest); !found || rest != "" && rest[0] != '[' {
		return "", errors.New("the tables that setup added to it have been edited, so take them out yourself")
	}
	if kept != "" && rest != "" {
		kept = display.EndLine(kept) + "\n"
	}
	return kept + display.EndLine(rest), nil
}
