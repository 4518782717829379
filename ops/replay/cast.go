package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

// A Cast is a [Screen] that writes an asciicast v2 file. Events become its markers.
type Cast struct {
	out     *bufio.Writer
	at      time.Duration
	partial [2][]byte // the start of a character that the stream's next chunk ends
}

// NewCast begins the file of an execution.
func NewCast(w io.Writer, r wire.Record) (*Cast, error) {
	c := &Cast{out: bufio.NewWriter(w)}
	return c, json.NewEncoder(c.out).Encode(struct {
		Version   int    `json:"version"`
		Width     int    `json:"width"`
		Height    int    `json:"height"`
		Timestamp int64  `json:"timestamp"`
		Title     string `json:"title"`
	}{2, 120, 40, r.RequestedAt, display.Clip(narrate.Asked(r), 200)})
}

func (c *Cast) write(at time.Duration, code, data string) error {
	c.at = at
	return json.NewEncoder(c.out).Encode([]any{at.Round(time.Microsecond).Seconds(), code, data})
}

// Event implements [Screen].
func (c *Cast) Event(at time.Duration, text string) error { return c.write(at, "m", text) }

// Chunk implements [Screen].
func (c *Cast) Chunk(at time.Duration, chunk frame.Chunk) error {
	data := slices.Concat(c.partial[chunk.Stream], chunk.Data)
	whole := len(data) - display.PartialRune(data)
	c.partial[chunk.Stream] = bytes.Clone(data[whole:])
	// The task wrote to a pipe, so no terminal driver added the carriage returns.
	return c.write(at, "o", string(bytes.ReplaceAll(data[:whole], []byte("\n"), []byte("\r\n"))))
}

// Close writes what is left of the file.
func (c *Cast) Close() error {
	if rest := slices.Concat(c.partial[:]...); len(rest) > 0 {
		if err := c.write(c.at, "o", string(rest)); err != nil {
			return err
		}
	}
	return c.out.Flush()
}
