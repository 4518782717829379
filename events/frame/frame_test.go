package frame_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
)

func FuzzFrame(f *testing.F) {
	whole := frame.New(nil, events.NewID(), [2]int64{5, 7}).Append(frame.Stdout, time.Now(), []byte("out")).Append(frame.Stderr, time.Now(), nil)
	for cut := range len(whole) + 1 {
		f.Add([]byte(whole[:cut]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := frame.Parse(data)
		if err != nil {
			return
		}
		again, at := frame.New(nil, parsed.ID(), parsed.Start()), parsed.Start()
		for chunk := range parsed.Chunks() {
			if chunk.Offset != at[chunk.Stream] || chunk.Offset < 0 {
				t.Fatalf("a chunk at %d follows %v", chunk.Offset, at)
			}
			again = again.Append(chunk.Stream, chunk.Time, chunk.Data)
			at[chunk.Stream] += int64(len(chunk.Data))
		}
		if !bytes.Equal(again, data) || at != parsed.End() {
			t.Errorf("%q came back as %q", data, again)
		}
	})
}
