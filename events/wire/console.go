package wire

import (
	"time"

	"github.com/runclerk/runclerk/events"
)

// OpPassage reads part of an execution's output, with both streams in the order they were written.
const OpPassage Op[ReadPassage, Passage] = "passage"

// ReadPassage asks for the last Bytes of the output between From and Before. Its offsets count both streams together. A
// reader that falls behind therefore skips ahead, and costs no more than one that keeps up.
type ReadPassage struct {
	ID     string    `json:"id"`
	From   int64     `json:"from,omitempty"`
	Before int64     `json:"before,omitempty"` // zero is the end
	Until  time.Time `json:"until,omitzero"`   // leaves out what was written later
	Bytes  int64     `json:"bytes"`            // at most MaxLookBytes
	// WaitMS is how long to wait for output past From, or for another status than this one.
	WaitMS int64         `json:"wait_ms,omitempty"`
	Status events.Status `json:"status,omitempty"`
}

// A Passage is the output from Start up to End.
type Passage struct {
	Status events.Status `json:"status"`
	Start  int64         `json:"start"`
	End    int64         `json:"end"`
	Pieces []Piece       `json:"pieces,omitempty"`
}

// A Piece is a run of one stream's bytes.
type Piece struct {
	Stream int    `json:"stream"`
	Data   []byte `json:"data"`
}
