package history_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

const pageBytes = 4096

// checkDecisions asks all that a decision can ask, about every execution.
func (p *past) checkDecisions(after string, standing int) {
	p.Helper()
	for key, timeline := range p.timelines {
		want, _ := events.Fold(timeline)
		byKey, keyErr := p.ByKey(p.Context(), want.Actor, want.Requested.Project, fmt.Sprint(key))
		byID, idErr := p.Get(p.Context(), want.ID)
		resolved, endErr := p.Resolve(p.Context(), want.ID[12:], []string{want.Requested.Project})
		if byKey.ID != want.ID || byID.Status != want.Status || resolved != want.ID {
			p.Fatalf("after %s, %s is by its key %q (%v), by its id %q (%v), and by its end %q (%v)",
				after, want.ID, byKey.ID, keyErr, byID.Status, idErr, resolved, endErr)
		}
	}
	if got, err := p.Standing(p.Context()); len(got) != standing {
		p.Fatalf("after %s, %d events stand, of %d: %v", after, len(got), standing, err)
	}
	p.compare(p, wire.Filter{Limit: 100}, projects[:1])
}

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestAFlippedBitInAnyPageChangesNoAnswer(t *testing.T) {
	p := newPast(t, 6)
	standing, err := p.Standing(t.Context())
	must(t, err)
	must(t, p.Close())
	whole, random := readFile(t, p.path), rand.New(rand.NewPCG(3, 4))
	for page := 0; page < len(whole); page += pageBytes {
		// A page has its count of rows at the start, and fills from the end.
		for _, at := range []int{page + 4, page + pageBytes - 5 - random.IntN(60)} {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 1 << random.IntN(4)
			must(t, os.WriteFile(p.path, flipped, 0o600))
			p.open()
			p.checkDecisions(fmt.Sprint("a flip at byte ", at), len(standing))
			must(t, p.Close())
		}
	}
}

// The connection's cache hides the damage from queries, and then the checkpoint meets it.
func TestDamageToTheWriteAheadLogChangesNoAnswer(t *testing.T) {
	p := newPast(t, 6)
	standing, err := p.Standing(t.Context())
	must(t, err)
	id := p.timelines[0][0].Subject
	wal := bytes.ReplaceAll(readFile(t, p.path+"-wal"), []byte(id), []byte(events.NewID()))
	must(t, os.WriteFile(p.path+"-wal", wal, 0o600))
	p.checkDecisions("damage while it is open", len(standing))
	must(t, p.Close())
	p.open()
	p.checkDecisions("a restart", len(standing))
}

func TestACrashLeavesAFileThatNeedsNoRebuild(t *testing.T) {
	p := newPast(t, 6)
	standing, err := p.Standing(t.Context())
	must(t, err)
	main, wal := readFile(t, p.path), readFile(t, p.path+"-wal")
	must(t, p.Close())
	must(t, os.WriteFile(p.path, main, 0o600))
	must(t, os.WriteFile(p.path+"-wal", wal, 0o600))
	p.open()
	p.checkDecisions("a crash", len(standing))
	if read := p.Rebuilt(); read > 0 {
		t.Errorf("the log was read again, up to batch %d", read)
	}
}
