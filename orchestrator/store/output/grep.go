package output

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/charmbracelet/x/ansi"

	"github.com/runclerk/runclerk/events/wire"
)

const (
	// grepBlock is how much is searched at once. A longer line is searched in pieces.
	grepBlock = 1 << 20
	// grepOverlap is how much of such a piece is searched again, for a match that straddles two.
	grepOverlap = 1 << 10
	// matchBytes is how much of a matching line is shown.
	matchBytes = 400
)

// grep returns the numbered matching lines of stdout and then of stderr. It stops early at the
// budget or after [wire.MaxWait], and the cursor says where to go on.
func (s *Store) grep(ctx context.Context, e Extent, look wire.Look, budget int, final bool) (out [2]wire.Excerpt, next wire.Cursor, err error) {
	pattern, err := compile(look.Grep)
	if err != nil {
		return out, next, err
	}
	next = look.From
	searching, stop := context.WithTimeout(ctx, wire.MaxWait)
	defer stop()
	for stream := range out {
		search := search{pattern: pattern, budget: budget, offset: next.Offset[stream], line: next.Line[stream]}
		complete, err := search.run(searching, s.Reader(ctx, e, stream), final)
		out[stream].Head, next.Offset[stream], next.Line[stream] = search.found, search.offset, search.line
		if searching.Err() != nil && next == look.From {
			err = wire.Errorf(wire.LimitExceeded, "grep did not get through one line in %s: use a simpler expression", wire.MaxWait)
		}
		if err != nil || !complete {
			return out, next, cmp.Or(ctx.Err(), err)
		}
		budget -= len(search.found)
	}
	return out, next, nil
}

// A search goes through one stream. It has searched everything before offset, and counted the newlines there in line.
type search struct {
	pattern      *pattern
	budget       int
	offset, line int64
	found        []byte
}

func (s *search) run(ctx context.Context, r *io.SectionReader, final bool) (complete bool, err error) {
	buf := make([]byte, min(grepBlock, r.Size()-s.offset))
	for s.offset < r.Size() && ctx.Err() == nil {
		block := buf[:min(int64(len(buf)), r.Size()-s.offset)]
		if _, err := r.ReadAt(block, s.offset); err != nil {
			return false, err
		}
		atEnd := s.offset+int64(len(block)) == r.Size()
		whole := bytes.LastIndexByte(block, '\n') + 1
		switch {
		case atEnd && final:
			return s.scan(ctx, block), nil
		case atEnd:
			// The last line may grow: show it if it matches, and search it again next time.
			complete := s.scan(ctx, block[:whole])
			offset := s.offset
			complete = complete && s.scan(ctx, block[whole:])
			s.offset = offset
			return complete, nil
		case whole > 0:
			block = block[:whole]
		}
		found := len(s.found)
		if !s.scan(ctx, block) {
			return false, nil
		}
		if whole == 0 && len(s.found) == found {
			s.offset -= grepOverlap
		}
	}
	return s.offset == r.Size(), nil
}

// scan reports whether it got through the block: every match fitted the budget, and ctx did not end.
func (s *search) scan(ctx context.Context, block []byte) bool {
	done := 0
	advance := func(to int) {
		s.line += int64(bytes.Count(block[done:to], []byte("\n")))
		s.offset += int64(to - done)
		done = to
	}
	for start, end := range s.pattern.candidates(block) {
		line := bytes.TrimRight(block[start:end], "\r")
		if bytes.IndexByte(line, ansi.ESC) >= 0 {
			line = []byte(ansi.Strip(string(line)))
		}
		match := s.pattern.find(ctx, line)
		if ctx.Err() != nil {
			advance(start)
			return false
		}
		if match == nil {
			continue
		}
		advance(start)
		entry := fmt.Appendf(nil, "%d:%s\n", s.line+1, around(line, match[0]))
		if len(s.found)+len(entry) > s.budget {
			return false
		}
		s.found = append(s.found, entry...)
	}
	advance(len(block))
	return true
}

// around returns the part of a line that surrounds a position.
func around(line []byte, at int) []byte {
	from := max(0, min(at-matchBytes/4, len(line)-matchBytes))
	to := min(len(line), from+matchBytes)
	part := bytes.ToValidUTF8(line[from:to], nil)
	if from > 0 {
		part = append([]byte("…"), part...)
	}
	if to < len(line) {
		part = append(part, "…"...)
	}
	return part
}
