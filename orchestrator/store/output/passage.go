package output

import (
	"bytes"
	"context"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

func total(offsets [2]int64) int64 { return offsets[frame.Stdout] + offsets[frame.Stderr] }

// Passage returns the part of an extent that is asked for, and reads only a few frames beside it.
// Where it has to cut, it starts with a whole line if it can.
func (s *Store) Passage(ctx context.Context, e Extent, read wire.ReadPassage) (p wire.Passage, err error) {
	r := &reader{ctx: ctx, store: s, extent: e}
	p.End = total(e.Size)
	if read.Before > 0 {
		p.End = min(p.End, read.Before)
	}
	if !read.Until.IsZero() {
		f, err := r.first(func(f frame.Frame) bool { return f.WrittenBy(read.Until) < total(f.End()) })
		if err != nil {
			return p, err
		} else if f.Frame != nil {
			p.End = min(p.End, f.WrittenBy(read.Until))
		}
	}
	p.Start = min(p.End, max(0, read.From, p.End-min(max(read.Bytes, 0), wire.MaxLookBytes)))
	if p.Start == p.End {
		return p, nil
	}
	first, err := r.first(func(f frame.Frame) bool { return total(f.End()) > p.Start })
	if err != nil {
		return p, err
	} else if first.Frame == nil || total(first.Start()) >= p.End {
		return p, s.absence(e)
	}
	at := total(first.Start())
	p.Start = max(p.Start, at) // Retention takes the oldest first, so the rest may still be there.
	for f, err := range s.Frames(ctx, e, first.Seq-1) {
		if err != nil {
			return p, err
		}
		for chunk := range f.Chunks() {
			if from, to := max(p.Start-at, 0), min(p.End-at, int64(len(chunk.Data))); from < to {
				if len(p.Pieces) == 0 || p.Pieces[len(p.Pieces)-1].Stream != chunk.Stream {
					p.Pieces = append(p.Pieces, wire.Piece{Stream: chunk.Stream})
				}
				last := &p.Pieces[len(p.Pieces)-1]
				last.Data = append(last.Data, chunk.Data[from:to]...)
			}
			at += int64(len(chunk.Data))
		}
		if at >= p.End {
			break
		}
	}
	if p.Start > max(read.From, 0) && len(p.Pieces) > 0 {
		if head, rest, cut := bytes.Cut(p.Pieces[0].Data, []byte("\n")); cut && (len(rest) > 0 || len(p.Pieces) > 1) {
			p.Start, p.Pieces[0].Data = p.Start+int64(len(head))+1, rest
		}
	}
	return p, nil
}

// first returns the extent's first frame that passes a test, or no frame. Every frame after one that passes must pass
// too. Most readers are near the end, so it searches back from there in doubling steps, and then bisects.
func (r *reader) first(passes func(frame.Frame) bool) (found Stored, err error) {
	for low, high, step := r.extent.After+1, r.extent.Last, uint64(0); low <= high; step = 2*step + 1 {
		probe := high - min(step, (high-low)/2)
		f, err := r.next(probe)
		switch {
		case err != nil:
			return f, err
		case f.Frame == nil || f.Seq > r.extent.Last:
			high = probe - 1
		case f.ID() == r.extent.ID && passes(f.Frame):
			found, high = f, probe-1
		default:
			low = f.Seq + 1
		}
	}
	return found, nil
}
