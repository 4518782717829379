package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestABackupMadeUnderLoadRestores(t *testing.T) {
	w := trustedWorld(t, files{
		"justfile":      marking()["justfile"] + recipes("hold:\n@echo hold >> held; sleep 600"),
		"runclerk.toml": "[tasks.hold]\nconcurrency = 'one'\n",
	})
	running, queued := w.detach("hold"), w.detach("hold")
	eventually(t, "one holds", func() bool { return w.read("held") != "" })
	load := w.startMarking(3)
	load.awaitMore(t, 20)
	w.write(files{"early": w.must("audit", "checkpoint")})
	finished := w.history("--status", "succeeded")
	w.must("backup", "my backup")
	load.awaitMore(t, 5)
	load.stop()
	w.write(files{"late": w.must("audit", "checkpoint")})
	if info, err := os.Stat(w.path("my backup")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup holds the key, and is %v: %v", info, err)
	}
	w.fails("never overwrites", "backup", "my backup")
	w.must("stop")
	w.fails("has a log already", "restore", "my backup")

	restored, backup := anotherWorld(t, nil).in(w.dir), w.read("my backup")
	middle := len(backup) / 2
	for _, bad := range []string{"", "text", backup[:middle], backup[:len(backup)-2], backup[:middle] + string([]byte{backup[middle] ^ 1}) + backup[middle+1:]} {
		w.write(files{"bad": bad})
		restored.fails("nothing was restored", "restore", "bad")
	}
	ran := w.read("ran")
	contains(t, restored.cli("restore", "my backup").stderr, "restored", "marked as lost")
	contains(t, restored.must("audit", "verify", "--checkpoint", "early"), "0 missing, 0 altered")
	restored.fails("verification failed", "audit", "verify", "--checkpoint", "late")
	restored.await(running, events.Lost)
	restored.await(queued, events.Lost)
	history := restored.must("history", "--json", "--limit", "0", "--status", "succeeded")
	for _, r := range finished {
		contains(t, history, r.ID)
	}
	contains(t, restored.must("logs", finished[0].ID), "marked "+finished[0].ID)
	restored.must("run", "mark", "new")
	if w.read("ran") != ran+"new\n" || strings.Count(w.read("held"), "hold") != 1 {
		t.Error("the restored store ran something again")
	}
	_, err := verifyByTheDocs(restored.must("audit", "export"), w.read("early"))
	check(t, err)
}
