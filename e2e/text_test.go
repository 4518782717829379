package e2e

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// filesWith returns the files below a folder that hold some text.
func filesWith(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // It may have been removed meanwhile.
			if bytes.Contains(content, []byte(text)) {
				found = append(found, strings.TrimPrefix(path, dir+"/"))
			}
		}
		return nil // So may a folder.
	}))
	return found
}

func wantCommand(t *testing.T, r wire.Record, want string) {
	t.Helper()
	if r.Command == nil {
		t.Errorf("the record has no command: %+v", r)
	} else if *r.Command != want {
		t.Errorf("the record has the command %.200q, and not %.200q", *r.Command, want)
	}
}

func TestACommandIsShownEverywhereAndIsNotInTheLog(t *testing.T) {
	w := execWorld(t, "", files{"sub/file": "in sub"})
	const command = "cat file # <b>marker</b> \x1b[2J\ncat /root/marker"
	w.in("sub").sh(command)
	w.must("stop")
	first := w.show("last")
	wantCommand(t, first, command)
	wantCommand(t, w.history()[0], command)
	if len(first.Denials) == 0 || w.history()[0].Denials[0].Target != "/root/marker" {
		t.Errorf("the denial is lost: %+v", first)
	}
	lacks(t, w.must("audit", "export"), "marker", events.Hash([]byte("in sub")))

	const shown = `cat file # <b>marker</b> \x1b[2J`
	contains(t, w.must("show", "last"), shown, "cat /root/marker", w.path("sub"))
	contains(t, w.must("history"), shown)
	contains(t, w.cli("replay", "--speed", "inf", "last").stderr, shown)
	console := enterConsole(t, w.console())
	for _, page := range []string{"/", "/executions/" + first.ID} {
		contains(t, console.get(http.StatusOK, page), "&lt;b&gt;marker")
	}
	a := w.agent()
	contains(t, a.must("logs", args{"task_id": first.ID}).text, "cat /root/marker")
	contains(t, a.must("logs", args{}).structured, "cat /root/marker")

	if again := w.cli("rerun", first.ID); again.stdout != "in sub" {
		t.Errorf("the rerun gave %+v", again)
	}
	contains(t, w.must("audit", "verify"), "output: 2 intact", "texts: 4 intact")

	long := ": '" + strings.Repeat("\x01", wire.MaxCommandBytes-4) + "'"
	ran := a.must("exec", args{"command": long, "idempotency_key": "long"})
	for _, r := range []reply{ran, a.must("logs", args{"task_id": ran.ID}), a.must("logs", args{})} {
		if r.size > 8000 {
			t.Errorf("a result has %d bytes", r.size)
		}
	}
	wantCommand(t, w.history()[0], long)
	if again := a.must("exec", args{"command": long, "idempotency_key": "long"}); again.ID != ran.ID {
		t.Error("the key did not give the first execution")
	}
	a.refused(wire.Conflict, "exec", args{"command": "true", "idempotency_key": "long"})

	w.sh("printf 'caf\xe9'")
	contains(t, w.must("show", "last"), `caf\xe9`)
	if again := w.cli("rerun", "last"); again.stdout != "caf\xe9" {
		t.Errorf("the rerun gave %+v", again)
	}
}

func TestKnownSecretsAreMaskedInACommand(t *testing.T) {
	stored, passed := "stored-"+rand.Text(), "passed-"+rand.Text()
	w := execWorld(t, "env = ['API_TOKEN']\n", nil).with("API_TOKEN=" + passed)
	w.storeSecret("UNGRANTED", stored)
	got := w.sh("echo " + stored + " " + passed + " | tee typed; cat /root/" + stored)
	if w.read("typed") != stored+" "+passed+"\n" || got.stdout != "[REDACTED] [REDACTED]\n" {
		t.Errorf("it wrote %q, and gave %+v", w.read("typed"), got)
	}
	wantCommand(t, w.show("last"), "echo [REDACTED] [REDACTED] | tee typed; cat /root/[REDACTED]")
	if found := filesWith(t, w.data, stored); len(found) != 1 {
		t.Errorf("the secret is in %v", found)
	}
	w.fails("held a secret", "rerun", "last")
	// A mask here would tell a command that it has guessed the secret.
	contains(t, w.sh("cat typed").stdout, stored)
}

func TestTheReviewOfACommandShowsAllOfIt(t *testing.T) {
	w := execWorld(t, "approval = true\nenv = ['API_TOKEN']\n", files{"sub/file": ""})
	ask := func(w *world, command string) string {
		return strings.TrimSpace(w.must("exec", "--detach", "-c", command))
	}
	long := "echo first\n: " + strings.Repeat("x", 100_000) + "\necho \u202elast"
	plain := ask(w.in("sub"), long)
	contains(t, w.review(plain), strings.Repeat("x", 100_000), `echo \u202elast`, w.path("sub"))
	contains(t, w.review(ask(w.with("API_TOKEN=; touch hidden"), "true; touch hidden")), "true; touch hidden")
	masked := ask(w.with("API_TOKEN=s3cr3t-value"), "echo s3cr3t-value")
	contains(t, w.review(masked), "echo [REDACTED]", "whoever asked chose")

	w.must("stop")
	w.must("approve", "--yes", plain)
	w.await(plain, events.Succeeded)
	w.must("approve", "--yes", masked)
	contains(t, w.await(masked, events.Errored).Reason, "only in memory")
}

// rewriteTexts stops the daemon, and replaces each stored text. It leaves out those for which edit returns nil.
func (w *world) rewriteTexts(edit func(text []byte) []byte) {
	w.must("stop")
	ctx, dir := w.t.Context(), datadir.Dir(w.data)
	b, err := broker.Start(broker.Config{StoreDir: dir.Path(datadir.Store)})
	check(w.t, err)
	defer b.Close()
	s, err := store.OpenStreams(ctx, store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: 1})
	check(w.t, err)
	state, err := s.Texts.Stream().State(ctx)
	check(w.t, err)
	for msg, err := range s.Texts.Stream().Range(ctx, stream.All, 0, state.LastSeq) {
		check(w.t, err)
		check(w.t, s.Texts.Stream().DeleteMsg(ctx, msg.Sequence))
		if edited := edit(msg.Data); edited != nil {
			check(w.t, s.Texts.Stream().AppendAll(ctx, []*nats.Msg{{Subject: msg.Subject, Data: edited}}))
		}
	}
}

func TestVerifyFindsAMissingOrAlteredCommand(t *testing.T) {
	w := execWorld(t, "", nil)
	ids := map[string]string{}
	for _, word := range []string{"kept", "gone", "edited"} {
		w.sh("echo " + word)
		ids[word] = w.show("last").ID
	}
	w.rewriteTexts(func(text []byte) []byte {
		if bytes.Contains(text, []byte("gone")) {
			return nil
		}
		return bytes.ReplaceAll(text, []byte("edited"), []byte("forged"))
	})
	contains(t, w.fails("verification failed", "audit", "verify").stdout, "texts: 1 intact", "missing: "+ids["gone"], "altered: "+ids["edited"])
	shown := w.must("show", ids["edited"])
	contains(t, shown, "missing or altered")
	lacks(t, shown+w.must("history"), "forged")
	w.fails("missing or altered", "rerun", ids["edited"])

	w.rewriteOutput(func(frame []byte) []byte { return bytes.ReplaceAll(frame, []byte("kept"), []byte("lost")) })
	contains(t, w.fails("verification failed", "audit", "verify").stdout, "altered: "+ids["kept"])
}
