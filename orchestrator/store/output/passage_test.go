package output_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

func TestAPassageIsTheEndOfItsStretch(t *testing.T) {
	s := open(t)
	rapid.Check(t, func(r *rapid.T) {
		w := newWriter(t, s)
		var all string
		var moments []time.Time
		var sizes []int64
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[ab\n]{1,6}`), 1, 8).Draw(r, "frames") {
			w.write(rapid.IntRange(frame.Stdout, frame.Stderr).Draw(r, "stream"), text, rapid.IntRange(1, 2).Draw(r, "copies"))
			all += text
			moments, sizes = append(moments, time.Now()), append(sizes, int64(len(all)))
			for time.Now().UnixMicro() == moments[len(moments)-1].UnixMicro() { // Frames keep microseconds.
				continue
			}
		}
		size := int64(len(all))
		read := wire.ReadPassage{From: rapid.Int64Range(0, size).Draw(r, "from"), Bytes: rapid.Int64Range(1, 50).Draw(r, "bytes")}
		end := rapid.Int64Range(1, size).Draw(r, "before")
		read.Before = end
		if rapid.Bool().Draw(r, "replaying") {
			i := rapid.IntRange(0, len(moments)-1).Draw(r, "moment")
			read.Until, end = moments[i], min(end, sizes[i])
		}
		p, err := s.Passage(t.Context(), w.extent, read)
		must(r, err)
		var got string
		for _, piece := range p.Pieces {
			got += string(piece.Data)
		}
		start := min(end, max(read.From, end-read.Bytes))
		atLine := start > read.From && p.Start > start && p.Start < end && all[p.Start-1] == '\n'
		if p.End != end || p.Start != start && !atLine || got != all[p.Start:end] {
			r.Fatalf("%+v of %q gave %q, from %d to %d", read, all, got, p.Start, p.End)
		}
	})
}
