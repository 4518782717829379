package core_test

import (
	"errors"
	"os"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// requestCommand records a shell command with its text.
func requestCommand(rig *coretest.Rig) (id string, ref events.TextRef) {
	id = events.NewID()
	text := events.NewText(id, []byte("make"))
	unstage := rig.Store.Texts.Stage(text)
	defer unstage()
	rig.Must(rig.Core.Record(store.Command, "ada", id, &events.Requested{Kind: events.KindExec, Text: text.Digest()}))
	return id, rig.Execution(id).Texts()[0]
}

func TestOnlyACrashBetweenTheTwoWritesExplainsAMissingText(t *testing.T) {
	for name, crashed := range map[string]bool{"after a crash": true, "after a clean stop": false} {
		t.Run(name, func(t *testing.T) {
			rig := coretest.Start(t)
			earlyID, early := requestCommand(rig)
			witness, err := os.ReadFile(rig.Store.Dir.Path(datadir.Witness))
			rig.Must(err)
			lastID, last := requestCommand(rig)
			rig.Must(rig.Store.Texts.Delete(t.Context(), earlyID, []uint64{early.Seq}))
			rig.Must(rig.Store.Texts.Delete(t.Context(), lastID, []uint64{last.Seq}))
			if crashed {
				rig.Must(os.WriteFile(rig.Store.Dir.Path(datadir.Witness), witness, 0o600))
			}
			rig.Restart()
			rig.Must(rig.Core.Begin(t.Context()))
			if lost := rig.Store.Absences.Lost; lost(early) || lost(last) != crashed {
				t.Errorf("the early text counts as lost: %v; the last: %v", lost(early), lost(last))
			}
		})
	}
}

func TestATextWhoseEventNeverReachedTheLogIsRemoved(t *testing.T) {
	rig := coretest.Start(t)
	_, kept := requestCommand(rig)
	stray := events.NewText(events.NewID(), []byte("a password"))
	rig.Store.Texts.Stage(stray)
	unwritten := events.Event{Seq: kept.Seq + 1, Data: &events.Requested{Text: stray.Digest()}}
	rig.Must(rig.Store.Texts.Write(t.Context(), []events.Event{unwritten})())
	rig.Restart()
	rig.Must(rig.Core.Begin(t.Context()))
	_, err := rig.Store.Texts.Get(t.Context(), kept)
	rig.Must(err)
	ref, _ := unwritten.Text()
	if _, err := rig.Store.Texts.Get(t.Context(), ref); !errors.Is(err, texts.ErrMissing) {
		t.Errorf("reading the stray text gave %v", err)
	}
}
