package workers

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
)

// tailBytes is how much of each stream's end is kept once the output limit is reached.
const tailBytes = 1 << 20

// A recorder turns what an execution writes into frames. It keeps one frame in flight and fills the
// next meanwhile: so a lone line leaves at once, a flood leaves in large frames with few fsyncs, and
// a task that outruns the store is made to wait.
type recorder struct {
	id   string
	send func(frame []byte) error
	tail int    // how much of each stream's end to keep
	full func() // if set, is called when output is dropped

	mu      sync.Mutex
	drained sync.Cond
	filling frame.Frame
	spare   []byte
	sending bool
	err     error // of the first send that failed; later output is discarded
	room    int64 // bytes that may still be stored before only the tails are kept
	streams [2]recorded
}

type recorded struct {
	events.Stream
	hash hash.Hash
	held []byte // what came after the room ran out, less what is dropped
}

// newRecorder returns a recorder that stores at most limit bytes, or all if that is zero.
func newRecorder(id string, limit int64, send func([]byte) error) *recorder {
	if limit <= 0 {
		limit = 1 << 62
	}
	r := &recorder{id: id, send: send, tail: int(min(tailBytes, limit/4))}
	r.room, r.drained.L = limit-2*int64(r.tail), &r.mu
	r.filling = frame.New(nil, id, [2]int64{})
	for i := range r.streams {
		r.streams[i].hash = sha256.New()
	}
	return r
}

// keepNoTails makes the stored output an exact start of what was written, and has full called once that is not all.
// Call it before the first write.
func (r *recorder) keepNoTails(full func()) {
	r.room += 2 * int64(r.tail)
	r.tail, r.full = 0, full
}

type streamWriter struct {
	*recorder
	stream int
}

// Writer returns the writer of one stream, for one goroutine at a time. It never fails: a task that
// cannot be recorded is halted, and must not block on its output meanwhile.
func (r *recorder) Writer(stream int) io.Writer { return streamWriter{r, stream} }

func (w streamWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	head := p[:min(int64(len(p)), w.room)]
	w.room -= int64(len(head))
	w.mu.Unlock()
	w.store(w.stream, head)
	if w.full != nil && len(head) < len(p) {
		w.full()
	}
	s := &w.streams[w.stream]
	s.held = append(s.held, p[len(head):]...)
	if len(s.held) > 2*w.tail {
		s.keep(w.tail)
	}
	return len(p), nil
}

func (s *recorded) keep(tail int) {
	if excess := len(s.held) - tail; excess > 0 {
		s.Dropped, s.DroppedAt = s.Dropped+int64(excess), s.Bytes
		s.held = append(s.held[:0], s.held[excess:]...)
	}
}

func (r *recorder) store(stream int, p []byte) {
	s := &r.streams[stream]
	s.hash.Write(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(p) > 0 && r.err == nil {
		n := min(len(p), r.filling.Room(frame.MaxBytes))
		if n == 0 {
			r.drained.Wait()
			continue
		}
		r.filling, p = r.filling.Append(stream, time.Now(), p[:n]), p[n:]
		s.Bytes += int64(n)
		if !r.sending {
			r.sending = true
			go r.flush()
		}
	}
}

func (r *recorder) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.filling.Empty() && r.err == nil {
		f := r.filling
		r.filling = frame.New(r.spare, r.id, [2]int64{r.streams[frame.Stdout].Bytes, r.streams[frame.Stderr].Bytes})
		r.drained.Broadcast()
		r.mu.Unlock()
		err := r.send(f)
		r.mu.Lock()
		r.spare, r.err = f, err
	}
	r.sending = false
	r.drained.Broadcast()
}

// Close stores the tails, waits until all is acknowledged, and sums up each stream.
func (r *recorder) Close() (streams [2]events.Stream, err error) {
	for i := range r.streams {
		r.streams[i].keep(r.tail)
		r.store(i, r.streams[i].held)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.sending {
		r.drained.Wait()
	}
	for i, s := range r.streams {
		streams[i] = s.Stream
		if s.Bytes > 0 {
			streams[i].SHA256 = hex.EncodeToString(s.hash.Sum(nil))
		}
	}
	return streams, r.err
}
