package wire

import (
	"fmt"
	"time"

	"github.com/runclerk/runclerk/events"
)

// MaxWait bounds how long one request waits. A caller that wants longer asks again.
const MaxWait = 20 * time.Second

// MaxLookBytes bounds the output in one [View].
const MaxLookBytes = 1 << 20

// A Look asks for an execution's status, and for part of its output.
type Look struct {
	ID     string `json:"id,omitempty"`      // a whole id, a unique prefix or suffix, or "last"
	WaitMS int64  `json:"wait_ms,omitempty"` // wait this long for a final status first
	// Bytes is how much output to return, over both streams. With none of Page, Tail and Grep,
	// that is the head and the tail of what follows From.
	Bytes   int    `json:"bytes,omitempty"`
	From    Cursor `json:"from,omitzero"`
	Page    bool   `json:"page,omitempty"`    // the bytes that follow From
	Tail    int    `json:"tail,omitempty"`    // the last lines
	Grep    string `json:"grep,omitempty"`    // the numbered lines after From that match
	Content bool   `json:"content,omitempty"` // the content values too
}

// A Cursor is a position in stdout and in stderr.
type Cursor struct {
	Offset [2]int64 `json:"offset"`
	Line   [2]int64 `json:"line"` // lines before Offset; only a search keeps count
}

const cursorFormat = "%d.%d.%d.%d"

func (c Cursor) String() string {
	return fmt.Sprintf(cursorFormat, c.Offset[0], c.Offset[1], c.Line[0], c.Line[1])
}

// ParseCursor reads what [Cursor.String] wrote. The empty cursor is the start.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	if text == "" {
		return c, nil
	}
	_, err := fmt.Sscanf(text, cursorFormat, &c.Offset[0], &c.Offset[1], &c.Line[0], &c.Line[1])
	if err != nil || c.String() != text || min(c.Offset[0], c.Offset[1], c.Line[0], c.Line[1]) < 0 {
		return c, Errorf(InvalidRequest, "%q is not a cursor: pass one exactly as an earlier result gave it, or leave it out to start over", text)
	}
	return c, nil
}

// A View is an execution with the output that a [Look] asked for.
type View struct {
	Execution events.Execution  `json:"execution"`
	Output    [2]Excerpt        `json:"output"` // stdout, stderr
	Size      [2]int64          `json:"size"`   // all that is stored so far
	Next      Cursor            `json:"next"`   // where Output ends
	Content   map[string]string `json:"content,omitempty"`
	// Kept has a shell command's text. The details of its outcome are put back into Execution.
	Kept Kept `json:"kept,omitzero"`
	// Waiting says what an execution waits for, if that is more than a free slot.
	Waiting string `json:"waiting,omitempty"`
	// Denials are those so far, of an execution that still runs.
	Denials []events.Denial `json:"denials,omitempty"`
	// Stuck is set if no connected worker could ever run it, so that waiting would not help.
	Stuck bool `json:"stuck,omitempty"`
	// ReviewURL is the page on which a person can approve it, if it awaits that and there is a console.
	ReviewURL string `json:"review_url,omitempty"`
	// Notes says what a front end did with the files that a remote task changed.
	Notes []string `json:"-"`
	// OutputError says why the output cannot be read.
	OutputError *Error `json:"output_error,omitempty"`
}

// ReadFrames asks for an execution's stored output, exactly and in order.
type ReadFrames struct {
	ID     string `json:"id"`
	After  uint64 `json:"after,omitempty"`   // the last Seq of the previous reply
	WaitMS int64  `json:"wait_ms,omitempty"` // wait this long if there is nothing new
}
