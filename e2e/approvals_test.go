package e2e

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func (w *world) storeSecret(name, value string) {
	w.t.Helper()
	cmd := w.command("secret", "set", name)
	cmd.Stdin = strings.NewReader(value + "\n")
	if got := w.finish(cmd); got.code != 0 || strings.Contains(got.stdout+got.stderr, value) {
		w.t.Fatalf("secret set: %+v", got)
	}
}

// approved returns the record of a script that had to wait, and was then approved.
func (s scripter) approved(script string, want events.Status) wire.Record {
	s.t.Helper()
	id := s.try(script).ID
	s.must("approve", "--yes", id)
	return s.await(id, want)
}

func TestSecretsReachOnlyTheirTask(t *testing.T) {
	asEachUser(t, scriptedProject("[tasks.step]\nsecrets = ['TOKEN', 'PEM']\nwrite = ['../signal']\n"), func(t *testing.T, w *world) {
		token, pem := "Tok3n-"+rand.Text(), "first-line-0a1b2c3d\nsecond-line-4e5f6a7b"
		s := w.scripter()
		contains(t, s.client.refused(wire.MissingSecret, "run_task", args{"task": "step"}).text, "runclerk secret set TOKEN")
		w.storeSecret("TOKEN", token)
		w.storeSecret("PEM", pem)
		w.fails("standard input", "secret", "set", "TOKEN="+token)
		s.other().prints(`echo "[$TOKEN]"`, "[]")

		id := s.try(`
			test ${#TOKEN} = 32
			printf %s "${TOKEN%-*}"; sleep 0.05; echo "-${TOKEN#*-}"
			echo "$PEM" >&2; echo "$PEM" | tail -1
			echo "$TOKEN" | tee kept ~/kept /tmp/kept
			echo holding; until test -e ../signal/go; do sleep 0.02; done
			cat "/nowhere/$TOKEN"`).ID
		shown := w.must("approve", "--yes", id)
		eventually(t, "the task holds", func() bool { return strings.Contains(w.must("logs", id), "holding") })
		lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range lines {
			if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(token)) {
				t.Errorf("a process has the arguments %q", line)
			}
		}
		w.write(files{"../signal/go": ""})
		if r := w.await(id, events.Failed); len(r.Denials) != 1 || strings.Contains(*r.Stdout, "Tok3n") {
			t.Errorf("got %+v: %s", r.Denials, *r.Stdout)
		}

		contains(t, w.must("secret", "list"), "PEM\nTOKEN\n")
		logs := w.cli("logs", id)
		seen := map[string]string{"approve": shown, "logs": logs.stdout + logs.stderr, "the agent": s.client.call("logs", args{"task_id": id}).structured}
		for _, command := range []string{"show " + id, "history --json", "audit export", "secret list --json", "list --json", "status --json", "trust"} {
			seen[command] = w.must(strings.Fields(command)...)
		}
		w.must("stop")
		check(t, filepath.WalkDir(w.root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(path, w.data+"/secrets/") {
				seen[path] = w.read(path)
			}
			return err
		}))
		for where, text := range seen {
			for _, value := range append(strings.Split(pem, "\n"), token) {
				if strings.Contains(text, value) {
					t.Errorf("%s has %s", where, value)
				}
			}
		}

		w.in("../second").write(scriptedProject("[defaults]\nsecrets = ['TOKEN']\n"))
		w.in("../second").trust()
		w.in("../second").fails("not set", "run", "step")
		w.must("secret", "remove", "TOKEN")
		w.fails("not set", "run", "step")
	})
}

func TestSecretsRunOnAPrivateCopy(t *testing.T) {
	project := scriptedProject("include = ['wanted']\n[tasks.step]\nsecrets = ['TOKEN']\nwrite = ['../signal']\n")
	project[".gitignore"], project["ignored"], project["wanted"], project["code"] = "ignored\nwanted\n", "", "", "approved"
	asEachUser(t, project, func(t *testing.T, w *world) {
		w.commit()
		w.git("tag", "-a", "-m", "one", "v1")
		s := w.scripter()
		w.storeSecret("TOKEN", "a-value-to-mask")
		s.other().works(`touch ~/planted`)
		id := s.try(`
			test ! -e ~/planted; test ! -e ignored; test -e wanted
			touch made ~/made ../signal/started; until test -e ../signal/go; do sleep 0.02; done
			git describe; cat code`).ID
		w.must("approve", "--yes", id)
		eventually(t, "the task starts", func() bool { return w.exists("../signal/started") || w.show(id).Status.Final() })
		w.write(files{"code": "edited"})
		w.git("tag", "-d", "v1")
		w.write(files{"../signal/go": ""})
		if got := *w.await(id, events.Succeeded).Stdout; got != "v1\napproved" || w.exists("made") {
			t.Errorf("it printed %q, or wrote the project", got)
		}
		s.approved(`test ! -e ~/made`, events.Succeeded)
	})
}

func TestApprovalIsForOneExactRun(t *testing.T) {
	w := newWorld(t, files{
		"justfile": recipes("ship where:\n@echo {{where}} >> ../out/ran", "through: (ship 'x')", "hold:\n@sleep 600") +
			"[confirm]\n" + recipes("sure:\n@echo sure"),
		"mise.toml":     "[tasks.asks]\nconfirm = 'Sure?'\nrun = 'echo asked'\n[tasks.after]\ndepends = ['asks']\nrun = 'true'\n",
		"runclerk.toml": "[defaults]\nwrite = ['../out']\n[tasks.ship]\napproval = true\nconcurrency = 'k'\n[tasks.hold]\nconcurrency = 'k'\n",
		"code":          "one",
	})
	w.commit()
	contains(t, w.must("trust", "--yes"), "waits for your approval")
	a := w.agent()
	ask := func(task string, words ...string) string {
		t.Helper()
		r := a.must("run_task", args{"task": task, "args": append([]string{}, words...)})
		contains(t, r.text, "runclerk approve "+r.ID)
		if r.Status != events.AwaitingApproval {
			t.Fatalf("%s did not wait: %s", task, r.text)
		}
		return r.ID
	}

	id := ask("ship", "north")
	w.fails("nobody answered", "approve", id)
	contains(t, w.must("approve", "--yes", id), "ship north", "approval = true", "write ../out")
	w.await(id, events.Succeeded)
	w.fails("does not await approval", "approve", "--yes", id)
	again := strings.TrimSpace(w.must("rerun", "--detach", id))
	w.await(again, events.AwaitingApproval)
	w.must("reject", again)
	w.await(again, events.Rejected)

	for _, edit := range []func(){
		func() { w.write(files{"code": "two"}) },
		func() { w.write(files{"untracked": ""}) },
		func() { check(t, os.Chmod(w.path("code"), 0o755)) },
		func() { w.git("config", "alias.x", "status") },
	} {
		id = ask("ship", "void")
		edit()
		w.must("approve", "--yes", id)
		contains(t, w.await(id, events.Rejected).Reason, "voids the approval")
	}
	// An edit counts until the very start.
	holder := w.detach("hold")
	id = ask("ship", "void")
	w.must("approve", "--yes", id)
	w.write(files{"code": "three"})
	w.must("cancel", holder)
	w.await(id, events.Rejected)

	for _, task := range []string{"through", "sure", "asks", "after"} {
		id = ask(task)
		w.must("approve", "--yes", id)
		w.await(id, events.Succeeded)
	}
	if got := w.read("../out/ran"); got != "north\nx\n" {
		t.Errorf("it shipped to %q", got)
	}
	for tool, err := range a.Tools(t.Context(), nil) {
		check(t, err)
		if strings.Contains(tool.Name, "trust") || strings.Contains(tool.Name, "approv") {
			t.Errorf("agents have the tool %s", tool.Name)
		}
	}
}

func TestApprovalExpires(t *testing.T) {
	w := newWorld(t, scriptedProject("[defaults]\napproval = true\n"))
	w.configureDaemon("approval_timeout = '200ms'\n")
	w.trust()
	id := w.detach("step")
	contains(t, w.await(id, events.Rejected).Reason, "in time")
	w.fails("does not await approval", "approve", "--yes", id)
}
