package wire

import (
	"encoding/binary"
	"errors"
)

// The operations on the store as a whole.
const (
	OpSeal    Op[None, Bounds]        = "seal"   // appends a sealed event, unless the log already ends with one
	OpBounds  Op[None, Bounds]        = "bounds" // changes nothing; the reply has the saved checkpoint
	OpDump    Op[Dump, Messages]      = "dump"
	OpKey     Op[None, string]        = "key" // the signing key, for a backup
	OpRebuild Op[Rebuild, Rebuilding] = "rebuild"
)

// A StreamName names one of the store's streams.
type StreamName string

// The streams.
const (
	LogStream     StreamName = "log"
	OutputStream  StreamName = "output"
	PrivateStream StreamName = "private"
	BlobStream    StreamName = "blobs"
	TextStream    StreamName = "texts"
)

// Streams returns them all.
func Streams() []StreamName {
	return []StreamName{LogStream, OutputStream, PrivateStream, BlobStream, TextStream}
}

// Bounds says how far the store reached at one moment.
type Bounds struct {
	Events     uint64              `json:"events"`
	Checkpoint string              `json:"checkpoint,omitempty"`
	Streams    map[StreamName]Span `json:"streams"`
	Fault      *Error              `json:"fault,omitempty"` // why nothing runs
}

// A Span is a stream's messages: those past After, up to Last.
type Span struct {
	After uint64 `json:"after"`
	Last  uint64 `json:"last"`
	Bytes uint64 `json:"bytes,omitempty"`
}

// Dump asks for the first messages of a span, as they are stored.
type Dump struct {
	Stream StreamName `json:"stream"`
	Span
}

// Rebuild starts a rebuild of the read model, or waits a little for the one under way.
type Rebuild struct {
	Start bool `json:"start,omitempty"`
}

// Rebuilding says how far a rebuild has got, in batches of the log.
type Rebuilding struct {
	Read  uint64 `json:"read"`
	Total uint64 `json:"total"`
	Done  bool   `json:"done,omitempty"`
}

// Messages is a run of a stream's messages. Backups hold this form too, so it must not change:
//
//	done (1 byte), then for each: seq (8) | subject length (2) | data length (4) | subject | data
//
// All numbers are big-endian.
type Messages struct {
	Done bool // no message follows
	List []Message
}

// A Message is one stored message.
type Message struct {
	Seq     uint64
	Subject string
	Data    []byte
}

const messageHeader = 14

// MarshalBinary implements [encoding.BinaryMarshaler].
func (m Messages) MarshalBinary() ([]byte, error) {
	size := 1
	for _, msg := range m.List {
		size += messageHeader + len(msg.Subject) + len(msg.Data)
	}
	out := make([]byte, 1, size)
	if m.Done {
		out[0] = 1
	}
	for _, msg := range m.List {
		out = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(out, msg.Seq), uint16(len(msg.Subject)))
		out = append(append(binary.BigEndian.AppendUint32(out, uint32(len(msg.Data))), msg.Subject...), msg.Data...)
	}
	return out, nil
}

var errShortMessages = errors.New("a list of messages is cut short")

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. The messages share data's memory.
func (m *Messages) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return errShortMessages
	}
	*m = Messages{Done: data[0] == 1}
	for data = data[1:]; len(data) > 0; {
		if len(data) < messageHeader {
			return errShortMessages
		}
		subjectEnd := messageHeader + uint64(binary.BigEndian.Uint16(data[8:]))
		end := subjectEnd + uint64(binary.BigEndian.Uint32(data[10:]))
		if end > uint64(len(data)) {
			return errShortMessages
		}
		m.List = append(m.List, Message{binary.BigEndian.Uint64(data), string(data[messageHeader:subjectEnd]), data[subjectEnd:end:end]})
		data = data[end:]
	}
	return nil
}
