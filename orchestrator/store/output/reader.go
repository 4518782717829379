package output

import (
	"context"
	"io"

	"github.com/runclerk/runclerk/events/frame"
)

// Reader returns one stream of an extent, for random access.
func (s *Store) Reader(ctx context.Context, e Extent, stream int) *io.SectionReader {
	return io.NewSectionReader(&reader{ctx: ctx, store: s, extent: e, stream: stream}, 0, e.Size[stream])
}

type reader struct {
	ctx    context.Context
	store  *Store
	extent Extent
	stream int
	frame  Stored // the one read last
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if r.frame, err = r.seek(offset); err != nil {
			return n, err
		}
		for chunk := range r.frame.Chunks() {
			if skip := offset - chunk.Offset; chunk.Stream == r.stream && skip >= 0 && skip < int64(len(chunk.Data)) {
				copied := copy(p[n:], chunk.Data[skip:])
				n, offset = n+copied, offset+int64(copied)
			}
		}
	}
	return n, nil
}

// seek finds the frame that holds an offset. It first tries the usual places: after the last read, the start and the
// end. Then it bisects, since offsets grow with sequence numbers.
func (r *reader) seek(offset int64) (Stored, error) {
	low, high := r.extent.After+1, r.extent.Last
	var guesses []uint64
	switch at := r.frame; {
	case at.Frame != nil && offset >= at.End()[r.stream]:
		low = at.Seq + 1
		guesses = []uint64{low, high}
	case at.Frame != nil && offset >= at.Start()[r.stream]:
		return at, nil
	case offset == 0 && r.cached(high) == nil:
		guesses = []uint64{low, high}
	default:
		guesses = []uint64{high, low}
	}
	for low <= high {
		probe := low + (high-low)/2
		if len(guesses) > 0 {
			probe, guesses = min(max(guesses[0], low), high), guesses[1:]
		}
		f, err := r.next(probe)
		switch {
		case err != nil:
			return f, err
		case f.Frame == nil || f.Seq > r.extent.Last:
			high = probe - 1
		case f.ID() != r.extent.ID || offset >= f.End()[r.stream]:
			low = f.Seq + 1
		case offset < f.Start()[r.stream]:
			high = probe - 1
		default:
			return f, nil
		}
	}
	return Stored{}, r.store.absence(r.extent)
}

// next returns the lane's first frame at or past seq, or no frame.
func (r *reader) next(seq uint64) (Stored, error) {
	if f := r.cached(seq); f != nil {
		return *f, nil
	}
	msg, err := r.store.stream.Next(r.ctx, Subject(r.extent.Lane), seq)
	if err != nil || msg == nil {
		return Stored{}, err
	}
	f, err := frame.Parse(msg.Data)
	if err != nil {
		return Stored{}, frame.ErrMissing
	}
	return Stored{msg.Sequence, f}, nil
}

func (r *reader) cached(seq uint64) *Stored {
	f := r.store.recent[seq%uint64(len(r.store.recent))].Load()
	if f == nil || f.Seq != seq || f.ID() != r.extent.ID || seq < r.store.floor.Load() {
		return nil
	}
	return f
}
