package output_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// The seed makes a run repeatable. Another can be given with -rapid.seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

type fataler interface{ Fatal(...any) }

func must(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// A writer stores one execution's output among another's, and remembers it.
type writer struct {
	*testing.T
	store  *output.Store
	extent output.Extent
	text   [2][]byte
}

func open(t *testing.T) *output.Store {
	s, err := output.Open(t.Context(), streamtest.Start(t), 1)
	must(t, err)
	return s
}

func newWriter(t *testing.T, s *output.Store) *writer {
	return &writer{T: t, store: s, extent: output.Extent{ID: events.NewID(), After: s.Last()}}
}

func (w *writer) write(stream int, text string, copies int) {
	f := frame.New(nil, w.extent.ID, w.extent.Size).Append(stream, time.Now(), []byte(text))
	_, err := w.store.Append(w.Context(), 1, frame.New(nil, events.NewID(), [2]int64{}).Append(0, time.Now(), []byte("error of another\n")))
	must(w, err)
	for range copies {
		w.extent.Last, err = w.store.Append(w.Context(), 0, f)
		must(w, err)
	}
	w.extent.Size, w.text[stream] = f.End(), append(w.text[stream], text...)
}

// generate cuts text into frames anywhere, even inside a character, and stores some of them twice.
func generate(t *rapid.T, w *writer) *writer {
	words := rapid.SampledFrom([]string{"error", "Error", "ok", " ", "\n", "\n", "\r\n", "é", "日本", "12", "err\x1b[1mor"})
	for stream := range 2 {
		for text := strings.Join(rapid.SliceOfN(words, 0, 40).Draw(t, "words"), ""); text != ""; {
			n := rapid.IntRange(1, len(text)).Draw(t, "frame")
			w.write(stream, text[:n], rapid.SampledFrom([]int{1, 1, 1, 2}).Draw(t, "copies"))
			text = text[n:]
		}
	}
	return w
}

func (w *writer) frames() (text [2][]byte, err error) {
	for frame, err := range w.store.Frames(w.Context(), w.extent, 0) {
		if err != nil {
			return text, err
		}
		for chunk := range frame.Chunks() {
			text[chunk.Stream] = append(text[chunk.Stream], chunk.Data...)
		}
	}
	return text, nil
}

func (w *writer) look(t fataler, look wire.Look, final bool) ([2]wire.Excerpt, wire.Cursor) {
	out, next, err := w.store.Excerpt(w.Context(), w.extent, look, final)
	must(t, err)
	return out, next
}

// pages follows the cursor until it rests.
func (w *writer) pages(t fataler, look wire.Look) (all [2]string) {
	for {
		out, next := w.look(t, look, true)
		if next == look.From {
			return all
		}
		if len(out[0].Head)+len(out[1].Head) > look.Bytes || !utf8.Valid(out[0].Head) || !utf8.Valid(out[1].Head) {
			t.Fatal("a page is too large, or cuts a character: ", out)
		}
		all, look.From = [2]string{all[0] + string(out[0].Head), all[1] + string(out[1].Head)}, next
	}
}

func TestEveryWayOfReadingAgreesWithTheBytes(outer *testing.T) {
	s := open(outer)
	rapid.Check(outer, func(t *rapid.T) {
		w := generate(t, newWriter(outer, s))
		framed, err := w.frames()
		must(t, err)
		budget, lines := rapid.IntRange(8, 200).Draw(t, "budget"), rapid.IntRange(1, 5).Draw(t, "lines")
		paged := w.pages(t, wire.Look{Page: true, Bytes: budget})
		ends, _ := w.look(t, wire.Look{Bytes: budget}, true)
		tails, _ := w.look(t, wire.Look{Bytes: 10_000, Tail: lines}, true)
		for stream, text := range w.text {
			r := s.Reader(outer.Context(), w.extent, stream)
			for range 4 {
				from := rapid.IntRange(0, len(text)).Draw(t, "from")
				got, err := io.ReadAll(io.NewSectionReader(r, int64(from), 9))
				must(t, err)
				if !bytes.Equal(got, text[from:min(from+9, len(text))]) {
					t.Fatalf("at %d: %q", from, got)
				}
			}
			e, all := ends[stream], slices.Collect(bytes.Lines(text))
			switch {
			case !bytes.Equal(framed[stream], text) || paged[stream] != string(text):
				t.Fatalf("frames %q, pages %q", framed[stream], paged[stream])
			case !bytes.HasPrefix(text, e.Head) || !bytes.HasSuffix(text, e.Tail) || len(e.Head)+int(e.Skipped)+len(e.Tail) != len(text):
				t.Fatalf("head and tail: %+v", e)
			case !bytes.Equal(tails[stream].Tail, bytes.Join(all[max(0, len(all)-lines):], nil)):
				t.Fatalf("last lines: %q", tails[stream].Tail)
			}
		}
	})
}

func TestGrepAgreesWithMatchingEachLine(outer *testing.T) {
	s := open(outer)
	rapid.Check(outer, func(t *rapid.T) {
		w := generate(t, newWriter(outer, s))
		expr := rapid.SampledFrom([]string{"error", "(?i)ERROR", "^ok", "ok$", "^$", "é|12", "(ok)+ ?1", `\d`, "ok|", "o(k|r)?", "[Ee]rror", "日本.*ok"}).Draw(t, "expr")
		var want [2]string
		for stream, text := range w.text {
			for i, line := range slices.Collect(strings.Lines(strings.ReplaceAll(string(text), "\x1b[1m", ""))) {
				line = strings.TrimRight(line, "\r\n")
				if regexp.MustCompile(expr).MatchString(line) {
					want[stream] += fmt.Sprintf("%d:%s\n", i+1, line)
				}
			}
		}
		if got := w.pages(t, wire.Look{Grep: expr, Bytes: 250}); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestGrepFindsAMatchThatStraddlesTwoBlocksOfOneLine(t *testing.T) {
	w := newWriter(t, open(t))
	for _, text := range []string{strings.Repeat("x", 1<<19), strings.Repeat("x", 1<<19-3), "needle", strings.Repeat("x", 1<<19), "\nneedle\n"} {
		w.write(0, text, 1)
	}
	if got := w.pages(t, wire.Look{Grep: "needle", Bytes: 8000})[0]; !regexp.MustCompile(`^1:…x+needlex+…\n2:needle\n$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}

func TestARunningExecutionsExcerptEndsBetweenCharacters(t *testing.T) {
	w := newWriter(t, open(t))
	w.write(0, "a日"[:3], 1)
	if out, next := w.look(t, wire.Look{Bytes: 100}, false); string(out[0].Head) != "a" || next.Offset[0] != 1 {
		t.Errorf("got %q, and the cursor %v", out[0].Head, next)
	}
}

func TestRetentionTakesTheOldestAndIsToldFromLoss(t *testing.T) {
	s := open(t)
	old := newWriter(t, s)
	old.write(0, strings.Repeat("x", 5000), 1)
	recent := newWriter(t, s)
	recent.write(0, "recent", 1)
	before, err := s.Cut(t.Context(), 4000)
	must(t, errors.Join(err, s.Remove(t.Context(), before)))
	_, _, lookErr := s.Excerpt(t.Context(), old.extent, wire.Look{Bytes: 100}, true)
	if _, err := old.frames(); !errors.Is(err, output.ErrRemoved) || !errors.Is(lookErr, output.ErrRemoved) {
		t.Errorf("old output: %v, and %v", err, lookErr)
	}
	if text, err := recent.frames(); err != nil || string(text[0]) != "recent" {
		t.Errorf("recent output: %q, %v", text, err)
	}
	must(t, s.Stream().Purge(t.Context()))
	if _, err := recent.frames(); !errors.Is(err, frame.ErrMissing) {
		t.Errorf("output that the log does not account for: %v", err)
	}
}

func TestReachSkipsNumbersAndKeepsFrames(t *testing.T) {
	s := open(t)
	must(t, s.Reach(t.Context(), 1_000_000))
	first := newWriter(t, s)
	first.write(0, "kept", 1)
	must(t, s.Reach(t.Context(), 1_001_500))
	second := newWriter(t, s)
	second.write(0, "later", 1)
	if text, err := first.frames(); err != nil || string(text[0]) != "kept" || first.extent.Last != 1_000_002 || second.extent.Last != 1_001_502 {
		t.Errorf("%q, %v, frames %d and %d", text, err, first.extent.Last, second.extent.Last)
	}
}
