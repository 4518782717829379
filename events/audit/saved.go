package audit

import (
	"strings"

	"github.com/runclerk/runclerk/events/textfile"
)

// SavedCheckpoint returns the checkpoint in a file as it was signed. It undoes what an editor or a
// shell may have done to the encoding, the line ends and the space around it, and checks nothing else.
func SavedCheckpoint(content []byte) (string, error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")) + "\n", nil
}
