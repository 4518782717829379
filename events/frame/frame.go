// Package frame is the format in which an execution's output is sent and stored. It does no I/O.
package frame

import (
	"encoding/binary"
	"errors"
	"iter"
	"time"

	"github.com/oklog/ulid/v2"
)

// The two streams of an execution. They index every [2] array in runclerk.
const (
	Stdout = 0
	Stderr = 1
)

// StreamName returns "stdout" or "stderr".
func StreamName(stream int) string { return [2]string{"stdout", "stderr"}[stream] }

// MaxBytes bounds one frame.
const MaxBytes = 1 << 20

// A Frame is one message of output: what an execution wrote while the frame before was in flight.
// All numbers are big-endian. A change of layout gets a new version.
//
//	frame = version (1 byte: 1) | execution id (26 bytes of text)
//	        | stdout offset (8) | stderr offset (8) | chunk...
//	chunk = stream (1 byte: 0 or 1) | Unix time in microseconds (8) | length (4) | bytes
//
// An offset counts the bytes of that stream in all earlier frames.
type Frame []byte

const (
	frameVersion = 1
	offsetsAt    = 1 + ulid.EncodedSize
	frameHeader  = offsetsAt + 16
	chunkHeader  = 13
)

// A Chunk is bytes that were written to one stream at one time.
type Chunk struct {
	Stream int
	Time   time.Time
	Offset int64
	Data   []byte
}

// New starts a frame in buf's memory.
func New(buf []byte, id string, offset [2]int64) Frame {
	buf = append(append(buf[:0], frameVersion), id...)
	buf = binary.BigEndian.AppendUint64(buf, uint64(offset[Stdout]))
	return binary.BigEndian.AppendUint64(buf, uint64(offset[Stderr]))
}

// Room returns how many bytes one more chunk could hold in a frame of the given size.
func (f Frame) Room(size int) int { return max(0, size-len(f)-chunkHeader) }

// Empty reports whether the frame has no chunk.
func (f Frame) Empty() bool { return len(f) <= frameHeader }

// Append adds a chunk.
func (f Frame) Append(stream int, at time.Time, data []byte) Frame {
	f = binary.BigEndian.AppendUint64(append(f, byte(stream)), uint64(at.UnixMicro()))
	return append(binary.BigEndian.AppendUint32(f, uint32(len(data))), data...)
}

// ErrMissing says that an execution's frames do not follow on from each other.
var ErrMissing = errors.New("stored output is missing or damaged: run `runclerk audit verify`")

var errBadFrame = errors.New("malformed output frame")

// Parse checks that data is a frame. The other methods rely on that.
func Parse(data []byte) (Frame, error) {
	if len(data) < frameHeader || len(data) > MaxBytes || data[0] != frameVersion {
		return nil, errBadFrame
	}
	const farthest = 1 << 60
	if start := Frame(data).Start(); uint64(start[Stdout]) > farthest || uint64(start[Stderr]) > farthest {
		return nil, errBadFrame
	}
	for rest := data[frameHeader:]; len(rest) > 0; {
		if len(rest) < chunkHeader || rest[0] > Stderr {
			return nil, errBadFrame
		}
		length := uint64(binary.BigEndian.Uint32(rest[9:]))
		if length > uint64(len(rest)-chunkHeader) {
			return nil, errBadFrame
		}
		rest = rest[chunkHeader+length:]
	}
	return data, nil
}

// ID returns the execution's id.
func (f Frame) ID() string { return string(f[1:offsetsAt]) }

// Start returns the offsets at which the frame begins.
func (f Frame) Start() [2]int64 {
	return [2]int64{int64(binary.BigEndian.Uint64(f[offsetsAt:])), int64(binary.BigEndian.Uint64(f[offsetsAt+8:]))}
}

// End returns the offsets at which the next frame begins.
func (f Frame) End() [2]int64 {
	end := f.Start()
	for chunk := range f.Chunks() {
		end[chunk.Stream] += int64(len(chunk.Data))
	}
	return end
}

// Chunks yields the frame's chunks in the order they were written.
func (f Frame) Chunks() iter.Seq[Chunk] {
	return func(yield func(Chunk) bool) {
		offset := f.Start()
		for rest := f[frameHeader:]; len(rest) > 0; {
			stream, end := int(rest[0]), chunkHeader+int(binary.BigEndian.Uint32(rest[9:]))
			at := time.UnixMicro(int64(binary.BigEndian.Uint64(rest[1:])))
			if !yield(Chunk{stream, at, offset[stream], rest[chunkHeader:end]}) {
				return
			}
			offset[stream] += int64(end - chunkHeader)
			rest = rest[end:]
		}
	}
}

// WrittenBy returns the offset, over both streams, that the frame had reached at a time.
func (f Frame) WrittenBy(t time.Time) int64 {
	start := f.Start()
	at := start[Stdout] + start[Stderr]
	for chunk := range f.Chunks() {
		if chunk.Time.After(t) {
			break
		}
		at += int64(len(chunk.Data))
	}
	return at
}
