package audit_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
)

// A log is made with a fixed key, so that the fuzzer's corpus stays valid.
type log struct {
	head   events.Head
	lines  []string
	signer *audit.Signer
}

func newLog(t testing.TB, actor string) *log {
	private, public, _ := note.GenerateKey(rand.NewChaCha8([32]byte{}), "runclerk/L")
	signer, err := audit.NewSigner(private)
	if err != nil {
		t.Fatal(err)
	}
	l := &log{signer: signer}
	l.add(actor, &events.Opened{Log: "L", Format: 1, PublicKey: public})
	for range 4 {
		l.add(actor, &events.Unknown{Name: "runclerk.later.added", RawMessage: []byte(`{"n":1}`)})
	}
	l.add(actor, &events.Sealed{})
	return l
}

func (l *log) add(actor string, data events.Data) {
	e := events.Event{Seq: l.head.Seq + 1, Time: time.Unix(1_800_000_000, 0), Actor: actor, Data: data}
	if seal, ok := data.(*events.Sealed); ok {
		seal.Checkpoint = l.signer.Seal(l.head, e)
	}
	line, _ := l.head.Extend(e)
	l.lines = append(l.lines, string(line)+"\n")
}

func verify(lines []string, checkpoints ...string) error {
	return (&audit.Verifier{Checkpoints: checkpoints}).Export(strings.NewReader(strings.Join(lines, "")))
}

func breaksAt(t *testing.T, what string, seq int, err error) {
	t.Helper()
	if at, ok := errors.AsType[*events.Break](err); !ok || at.Seq != uint64(seq) {
		t.Errorf("%s at event %d: %v", what, seq, err)
	}
}

func TestTheFirstBadEventIsNamed(t *testing.T) {
	l := newLog(t, "a")
	for i, line := range l.lines {
		edited := slices.Replace(slices.Clone(l.lines), i, i+1, strings.Replace(line, `"actor":"a"`, `"actor":"b"`, 1))
		breaksAt(t, "an edit", i+1, verify(edited))
		breaksAt(t, "a deletion", i+1, verify(slices.Delete(slices.Clone(l.lines), i, i+1)))
		breaksAt(t, "a repetition", i+2, verify(slices.Insert(slices.Clone(l.lines), i, line)))
		breaksAt(t, "a cut", i+1, verify(l.lines[:i]))
		breaksAt(t, "a cut inside a line", i+1, verify(append(l.lines[:i:i], line[:len(line)/2])))
		if i > 0 {
			breaksAt(t, "a swap", i, verify(slices.Replace(slices.Clone(l.lines), i-1, i+1, line, l.lines[i-1])))
		}
	}
	breaksAt(t, "an endless line", 2, verify([]string{l.lines[0], strings.Repeat("x", 2*events.MaxLineBytes)}))
}

func TestNoFlippedBitPasses(t *testing.T) {
	export := []byte(strings.Join(newLog(t, "a").lines, ""))
	for i := range export {
		flipped := bytes.Clone(export)
		flipped[i] ^= 1 << (i % 8)
		if verify([]string{string(flipped)}) == nil {
			t.Errorf("passed with %q", flipped[max(0, i-10):min(len(flipped), i+10)])
		}
	}
}

func TestOnlyACheckpointShowsWhatTheKeysHolderDid(t *testing.T) {
	l, rewritten := newLog(t, "a"), newLog(t, "b")
	early := l.signer.Sign(l.head)
	l.add("a", &events.Untrusted{})
	l.add("a", &events.Sealed{})
	late := l.signer.Sign(l.head)
	if err := errors.Join(verify(l.lines, early, late), verify(l.lines[:6]), verify(rewritten.lines)); err != nil {
		t.Fatal(err)
	}
	breaksAt(t, "a cut back to a seal", 7, verify(l.lines[:6], late))
	breaksAt(t, "a rewrite", 6, verify(rewritten.lines, early))
	private, _, _ := audit.NewKey("L")
	stranger, _ := audit.NewSigner(private)
	if err := verify(l.lines, stranger.Sign(l.head)); err == nil || !strings.Contains(err.Error(), "not signed by this log's key") {
		t.Errorf("another key's checkpoint: %v", err)
	}
}

func TestAnExportPassesAsPeopleSaveIt(t *testing.T) {
	export := strings.Join(newLog(t, "é").lines, "")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(export)
	for _, saved := range []string{"\uFEFF" + export, strings.ReplaceAll(export, "\n", "\r\n"), export + "\n", strings.TrimSpace(export), wide} {
		if err := verify([]string{saved}); err != nil {
			t.Errorf("%.20q: %v", saved, err)
		}
	}
}

// Nobody without the key can make the reader accept anything but the log that was signed.
func FuzzExport(f *testing.F) {
	l := newLog(f, "a")
	for i := range l.lines {
		f.Add(strings.Join(l.lines[:i+1], ""))
	}
	checkpoint := l.signer.Sign(l.head)
	f.Fuzz(func(t *testing.T, export string) {
		var v audit.Verifier
		err := v.Export(strings.NewReader(export))
		if _, named := errors.AsType[*events.Break](err); err != nil && !named {
			t.Errorf("no event is named in: %v", err)
		}
		if verify([]string{export}, checkpoint) == nil && (err != nil || v.Head() != l.head) {
			t.Errorf("accepted a log that ends at %v", v.Head())
		}
	})
}
