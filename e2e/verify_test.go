package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

func TestVerifyNamesTheFirstBadEventOfAnExport(t *testing.T) {
	w := trustedWorld(t, marking())
	w.must("run", "mark", "one")
	early := w.must("audit", "export")
	w.must("run", "mark", "two")
	checkpoint, export := w.must("audit", "checkpoint"), w.must("audit", "export")
	lines := slices.Collect(strings.Lines(export))
	if n, err := verifyByTheDocs(export, checkpoint); err != nil || n != 10 {
		t.Fatalf("by the docs, %d events: %v", n, err)
	}

	offline := w.with("RUNCLERK_HOME=" + w.path("no-daemon"))
	w.write(files{"export": export, "checkpoint": "\uFEFF" + strings.ReplaceAll(checkpoint, "\n", "\r\n"), "early": early, "junk": "hello\n"})
	contains(t, offline.must("audit", "verify", "export", "--checkpoint", "checkpoint"), "ok: 10 events", "agrees with 1 outside checkpoint")
	contains(t, w.must("audit", "verify", "--checkpoint", "checkpoint"), "ok: 10 events", "2 intact")
	for _, c := range []struct {
		name, text string
		event      int
	}{
		{"edit", strings.Replace(export, `"args":["two"]`, `"args":["ten"]`, 1), 7},
		{"deletion", strings.Join(slices.Delete(slices.Clone(lines), 3, 4), ""), 4},
		{"reordering", strings.Join(slices.Replace(slices.Clone(lines), 4, 6, lines[5], lines[4]), ""), 5},
		{"truncation", strings.Join(lines[:8], ""), 9},
		{"tear", export[:len(export)-20], 10},
		{"nothing", "", 1},
	} {
		w.write(files{c.name: c.text})
		offline.fails(fmt.Sprintf("verification failed at event %d:", c.event), "audit", "verify", c.name)
		if _, err := verifyByTheDocs(c.text); err == nil {
			t.Errorf("by the docs, the %s passes", c.name)
		}
	}
	offline.must("audit", "verify", "early")
	offline.fails("event 7: it is missing", "audit", "verify", "early", "--checkpoint", "checkpoint")
	offline.fails("is not one", "audit", "verify", "export", "--checkpoint", "junk")
	if w.exists("no-daemon") {
		t.Error("verifying a file made a data directory")
	}
	anotherWorld(t, nil).fails("not signed by this log's key", "audit", "verify", "--checkpoint", w.path("checkpoint"))
}

// rewriteOutput stores the frames anew, with JetStream's own checksums in order.
func (w *world) rewriteOutput(edit func(frame []byte) []byte) {
	w.must("stop")
	ctx, dir := w.t.Context(), datadir.Dir(w.data)
	var frames []*nats.Msg
	open := func(use func(*store.Store)) {
		b, err := broker.Start(broker.Config{StoreDir: dir.Path(datadir.Store)})
		check(w.t, err)
		defer b.Close()
		s, err := store.OpenStreams(ctx, store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: 1})
		check(w.t, err)
		use(s)
	}
	open(func(s *store.Store) {
		for msg, err := range s.Output.Stream().Range(ctx, stream.All, 0, s.Output.Last()) {
			check(w.t, err)
			frames = append(frames, &nats.Msg{Subject: msg.Subject, Data: edit(msg.Data)})
		}
	})
	check(w.t, os.RemoveAll(filepath.Join(w.data, streamDir("OUTPUT"))))
	open(func(s *store.Store) { check(w.t, s.Output.Stream().AppendAll(ctx, frames)) })
}

func TestVerifyTellsIntactRemovedMissingAndAlteredOutputApart(t *testing.T) {
	w := newWorld(t, files{"justfile": marking()["justfile"] + recipes("flood:\n@head -c 3000000 /dev/zero")})
	w.trust()
	ids := map[string]string{}
	for _, word := range []string{"intact", "altered", "missing"} {
		w.must("run", "mark", word)
		ids[word] = w.show("last").ID
	}
	w.rewriteOutput(func(frame []byte) []byte {
		if bytes.Contains(frame, []byte("missing")) {
			return []byte("no frame")
		}
		return bytes.Replace(frame, []byte("altered"), []byte("changed"), 1)
	})
	contains(t, w.fails("the log is whole", "audit", "verify").stdout,
		"1 intact, 0 removed by retention, 1 missing, 1 altered", "missing: "+ids["missing"], "altered: "+ids["altered"])
	w.fails("missing or damaged", "logs", ids["missing"])

	fixture.Write(t, w.data, files{"config.toml": `output_budget = "1MiB"`})
	w.must("stop")
	w.must("run", "flood")
	w.must("run", "mark", "recent")
	eventually(t, "output is within its budget", func() bool { return w.status().OutputBytes <= 1<<20 })
	for range 2 { // The removal holds after a restart.
		contains(t, w.must("audit", "verify"), "1 intact, 4 removed by retention, 0 missing, 0 altered")
		w.fails("removed to keep the store within its budget", "logs", ids["intact"])
		contains(t, w.show(ids["intact"]).Reason, "removed")
		w.must("stop")
	}
	w.must("backup", "backup")
	restored := anotherWorld(t, nil)
	restored.must("restore", w.path("backup"))
	contains(t, restored.must("audit", "verify"), "1 intact, 4 removed by retention")
}

func TestOutputThatComesAfterALossIsKeptApartFromIt(t *testing.T) {
	w := trustedWorld(t, marking())
	dir := filepath.Join(w.data, streamDir("OUTPUT"))
	for i, lose := range []func() error{
		func() error { return os.RemoveAll(dir) },
		func() error { return errors.Join(os.Truncate(dir+"/msgs/1.blk", 0), os.Remove(dir+"/msgs/index.db")) },
	} {
		w.must("run", "mark", "before")
		lost := w.show("last").ID
		w.must("stop")
		if blocks, _ := filepath.Glob(dir + "/msgs/*.blk"); len(blocks) > 0 {
			check(t, os.Rename(blocks[len(blocks)-1], dir+"/msgs/1.blk"))
		}
		check(t, lose())
		w.must("run", "mark", "after")
		contains(t, w.must("logs", "last"), "marked after")
		w.fails("missing or damaged", "logs", lost)
		contains(t, w.fails("the log is whole", "audit", "verify").stdout, fmt.Sprintf("1 intact, 0 removed by retention, %d missing, 0 altered", 2*i+1))
	}
}

func TestThePrivateStoreIsNeverExportedAndCanBeDeleted(t *testing.T) {
	w := trustedWorld(t, marking())
	id := w.agent().must("run", args{"task_name": "mark", "args": args{"word": "x"}, "content": args{"note": "for no auditor"}}).ID
	if w.show(id).Content["note"] == "" || strings.Contains(w.must("audit", "export"), "for no auditor") {
		t.Error("content should be shown, and not exported")
	}
	w.must("stop")
	check(t, os.RemoveAll(filepath.Join(w.data, streamDir("PRIVATE"))))
	if r := w.show(id); len(r.Content) > 0 {
		t.Errorf("the content is still %v", r.Content)
	}
	w.fails("no longer stored", "rerun", id)
	w.must("run", "mark", "y")
	contains(t, w.must("audit", "verify"), "2 intact")
}
