package wire

import (
	"encoding/binary"
	"errors"

	"github.com/oklog/ulid/v2"
)

// What the caller of an attached command asks of the orchestrator, which passes on input and signals to the worker.
const (
	OpAttach Op[Exec, Opening] = "attach" // submits the command
	OpAttend Op[Look, View]    = "attend" // a look that also says on which connection the caller now is
	OpFeed   Op[Feed, Fed]     = "feed"
	OpSignal Op[Signal, bool]  = "signal" // replies whether the command was there to get it
)

// BulkPrefix returns the prefix of the subjects on which a worker takes input, so that a flood of that delays no assignment.
func BulkPrefix(instance string) string { return WorkerPrefix(instance) + ".bulk" }

// An Opening is how an attached command has begun. For a short one it is all there is to know.
type Opening struct {
	View View `json:"view"`
	// Output has the first frames, exactly as [OpFrames] gives them.
	Output Messages `json:"output"`
}

// MaxFeedBytes bounds the data of one [Feed].
const MaxFeedBytes = 1 << 20

// A Feed is a piece of a command's stdin. Sent twice, it is taken once. It is never stored.
//
//	execution id (26 bytes of text) | offset (8, big-endian) | end (1 byte: 0 or 1) | data
type Feed struct {
	ID     string
	Offset int64 // how many bytes came before
	End    bool  // no more follow
	Data   []byte
}

const feedHeader = ulid.EncodedSize + 9

var errBadFeed = errors.New("malformed input for a command")

// MarshalBinary implements [encoding.BinaryMarshaler].
func (f Feed) MarshalBinary() ([]byte, error) {
	if len(f.ID) != ulid.EncodedSize {
		return nil, errBadFeed
	}
	var end byte
	if f.End {
		end = 1
	}
	out := append(make([]byte, 0, feedHeader+len(f.Data)), f.ID...)
	out = append(binary.BigEndian.AppendUint64(out, uint64(f.Offset)), end)
	return append(out, f.Data...), nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. The feed shares data's memory.
func (f *Feed) UnmarshalBinary(data []byte) error {
	if len(data) < feedHeader || len(data) > feedHeader+MaxFeedBytes || data[feedHeader-1] > 1 {
		return errBadFeed
	}
	*f = Feed{
		ID: string(data[:ulid.EncodedSize]), Offset: int64(binary.BigEndian.Uint64(data[ulid.EncodedSize:])),
		End: data[feedHeader-1] == 1, Data: data[feedHeader:],
	}
	return nil
}

// Fed answers a [Feed].
type Fed string

// The answers.
const (
	FedTaken Fed = "taken"
	FedLater Fed = "later" // the command has not started, or is not reading: send the same again
	FedOver  Fed = "over"  // the command has ended
)

// A Signal is something that has happened to the caller of an attached command. Sent twice, it is taken once.
type Signal struct {
	ID string `json:"id"`
	// Serial counts the caller's signals, from 1.
	Serial int        `json:"serial"`
	Name   SignalName `json:"name"`
}

// A SignalName says what has happened. Numbers would differ between systems.
type SignalName string

// The first four go to the command's process group. The other two close the pipe to which it writes, since its reader has gone.
const (
	SignalInterrupt SignalName = "SIGINT"
	SignalTerminate SignalName = "SIGTERM"
	SignalHangUp    SignalName = "SIGHUP"
	SignalQuit      SignalName = "SIGQUIT"
	StdoutClosed    SignalName = "stdout-closed"
	StderrClosed    SignalName = "stderr-closed"
)

// ClosesPipe reports whether it is about a pipe, and so no reason to end a command that has not started.
func (n SignalName) ClosesPipe() bool { return n == StdoutClosed || n == StderrClosed }
