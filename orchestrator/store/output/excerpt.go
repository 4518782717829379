package output

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// Excerpt returns the part of an extent that look asks for, and the cursor that follows it. While more may be written,
// it never ends inside a character.
func (s *Store) Excerpt(ctx context.Context, e Extent, look wire.Look, final bool) (out [2]wire.Excerpt, next wire.Cursor, err error) {
	next = look.From
	var unread [2]int64
	for stream := range unread {
		unread[stream] = e.Size[stream] - next.Offset[stream]
		if unread[stream] < 0 {
			return out, next, wire.Errorf(wire.InvalidRequest, "the cursor lies past the end of this execution's output: leave it out to start over")
		}
	}
	budget := min(max(look.Bytes, 0), wire.MaxLookBytes)
	if look.Grep != "" {
		return s.grep(ctx, e, look, budget, final)
	}
	for stream, share := range Share(unread, int64(budget)) {
		r, from := s.Reader(ctx, e, stream), next.Offset[stream]
		end := e.Size[stream]
		switch {
		case look.Page:
			out[stream].Head, err = read(r, from, share)
			end = from + share
		case look.Tail > 0:
			out[stream], err = lastLines(r, from, share, look.Tail)
		default:
			out[stream], err = headAndTail(r, from, share)
		}
		if err != nil {
			return out, next, err
		}
		if last := lastPart(&out[stream]); !final || end < e.Size[stream] {
			cut := display.PartialRune(*last)
			*last, end = (*last)[:len(*last)-cut], end-int64(cut)
		}
		next.Offset[stream] = end
	}
	next.Line = [2]int64{}
	return out, next, nil
}

// Share divides a budget between two needs: half each, and what one does not use goes to the other.
func Share(need [2]int64, budget int64) [2]int64 {
	first := min(need[0], max(budget/2, budget-need[1]))
	return [2]int64{first, min(need[1], budget-first)}
}

func read(r *io.SectionReader, offset, n int64) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	data := make([]byte, n)
	_, err := r.ReadAt(data, offset)
	return data, err
}

// headAndTail favours the tail, where a failure is reported.
func headAndTail(r *io.SectionReader, from, budget int64) (wire.Excerpt, error) {
	size := r.Size() - from
	if size <= budget {
		head, err := read(r, from, size)
		return wire.Excerpt{Head: head}, err
	}
	head, err := read(r, from, budget/3)
	if errors.Is(err, ErrRemoved) {
		head, err = nil, nil // Retention takes the oldest first, so the tail may still be there.
	}
	if err != nil {
		return wire.Excerpt{}, err
	}
	rest := budget - int64(len(head))
	tail, err := read(r, r.Size()-rest, rest)
	return wire.Excerpt{Head: head, Skipped: size - budget, Tail: tail}, err
}

// lastLines reports skipped bytes only if the budget cut into the lines asked for.
func lastLines(r *io.SectionReader, from, budget int64, lines int) (wire.Excerpt, error) {
	tail, err := read(r, r.Size()-budget, budget)
	start := len(bytes.TrimSuffix(tail, []byte("\n")))
	for ; lines > 0 && start >= 0; lines-- {
		start = bytes.LastIndexByte(tail[:start], '\n')
	}
	if start >= 0 {
		return wire.Excerpt{Tail: tail[start+1:]}, err
	}
	return wire.Excerpt{Skipped: r.Size() - from - budget, Tail: tail}, err
}

func lastPart(e *wire.Excerpt) *[]byte {
	if len(e.Tail) > 0 {
		return &e.Tail
	}
	return &e.Head
}
