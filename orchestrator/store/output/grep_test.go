package output_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/wire"
)

func TestGrepRefusesAnExpressionThatIsTooLarge(t *testing.T) {
	w := newWriter(t, open(t))
	w.write(0, "aaaa\n", 1)
	for _, expr := range []string{strings.Repeat("(a?){1000}", 10) + "[bc]", strings.Repeat("a|b", 2000)} {
		_, _, err := w.store.Excerpt(t.Context(), w.extent, wire.Look{Grep: expr, Bytes: 100}, true)
		if !wire.Is(err, wire.LimitExceeded) {
			t.Errorf("%.30s gave %v", expr, err)
		}
	}
}

// To the end of the line, this search would take minutes.
func TestGrepStopsInTheMiddleOfALine(t *testing.T) {
	w := newWriter(t, open(t))
	w.write(0, strings.Repeat("a", 1<<19), 2)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	out, next, err := w.store.Excerpt(ctx, w.extent, wire.Look{Grep: "(a?){1000}[a-z]{900}$", Bytes: 1000}, true)
	if !errors.Is(err, context.DeadlineExceeded) || len(out[0].Head) > 0 || next != (wire.Cursor{}) {
		t.Errorf("it found %.50q, got as far as %v, and said %v", out[0].Head, next, err)
	}
}
