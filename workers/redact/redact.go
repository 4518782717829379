// Package redact masks secrets in a stream of bytes, however the stream is cut into writes.
//
// It guards against a secret being printed by accident. It does not recognise one that a task has
// encoded or otherwise changed.
package redact

import (
	"io"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// Mask replaces each secret, and each run of secrets that overlap.
const Mask = wire.Mask

// A Writer masks secrets on their way to another writer. It is not safe for concurrent use.
type Writer struct {
	w       io.Writer
	matcher *matcher // nil without secrets
	// held is the longest suffix of the input that is a prefix of a secret.
	held []byte
	// masked counts the bytes at the start of held that are covered by a mask already written.
	masked int

	spans []span // scratch space
	out   []byte
}

// NewWriter returns a writer that masks the secrets. A secret of several lines is masked with
// either line ending, and so is each of its lines that has at least 8 bytes.
func NewWriter(w io.Writer, secrets []string) *Writer {
	return &Writer{w: w, matcher: newMatcher(patterns(secrets))}
}

// Write passes on at once all that cannot be the beginning of a secret.
func (w *Writer) Write(p []byte) (int, error) {
	if w.matcher == nil {
		return w.w.Write(p)
	}
	data := p
	if len(w.held) > 0 {
		w.held = append(w.held, p...)
		data = w.held
	}
	if err := w.emit(data, w.matcher.unfinished(data)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush ends the stream, and writes what was held back.
func (w *Writer) Flush() error {
	if len(w.held) == 0 {
		return nil
	}
	return w.emit(w.held, len(w.held))
}

// emit writes data up to hold, and keeps the rest. No later match can start before hold.
func (w *Writer) emit(data []byte, hold int) (err error) {
	w.spans = w.matcher.find(w.spans[:0], data)
	w.out = w.out[:0]
	done := w.masked
	for _, s := range w.spans {
		if s.start > hold {
			break
		}
		if s.start >= done {
			w.out = append(append(w.out, data[done:s.start]...), Mask...)
		}
		done = max(done, s.end)
	}
	out := data[min(done, hold):hold]
	if len(w.out) > 0 {
		w.out = append(w.out, out...)
		out = w.out
	}
	if len(out) > 0 {
		_, err = w.w.Write(out)
	}
	w.held, w.masked = append(w.held[:0], data[hold:]...), max(done-hold, 0)
	return err
}

// Find returns the places in a text that a [Writer] would mask.
func Find(text []byte, secrets []string) (places []wire.Place) {
	matcher := newMatcher(patterns(secrets))
	if matcher == nil {
		return nil
	}
	for _, s := range matcher.find(nil, text) {
		places = append(places, wire.Place{Start: s.start, End: s.end})
	}
	return places
}

// String returns s with the secrets masked as a [Writer] would.
func String(s string, secrets []string) string {
	var out strings.Builder
	w := NewWriter(&out, secrets)
	// A strings.Builder does not fail.
	_, _ = w.Write([]byte(s))
	_ = w.Flush()
	return out.String()
}
