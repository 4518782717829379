package output_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/output"
)

func FuzzFrame(f *testing.F) {
	frame := output.NewFrame(nil, events.NewID(), [2]int64{5, 7}).Append(output.Stdout, time.Now(), []byte("out")).Append(output.Stderr, time.Now(), nil)
	for cut := range len(frame) + 1 {
		f.Add([]byte(frame[:cut]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := output.ParseFrame(data)
		if err != nil {
			return
		}
		again, at := output.NewFrame(nil, frame.ID(), frame.Start()), frame.Start()
		for chunk := range frame.Chunks() {
			if chunk.Offset != at[chunk.Stream] || chunk.Offset < 0 {
				t.Fatalf("a chunk at %d follows %v", chunk.Offset, at)
			}
			again = again.Append(chunk.Stream, chunk.Time, chunk.Data)
			at[chunk.Stream] += int64(len(chunk.Data))
		}
		if !bytes.Equal(again, data) || at != frame.End() {
			t.Errorf("%q came back as %q", data, again)
		}
	})
}
