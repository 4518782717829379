package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// These tests have a task or an agent write what needs no trust, and check that it steers nothing.

func TestForgedWorktreeLinkShowsNothing(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("peek:\n@cat ../private")})
	root := w.path(".")
	check(t, os.WriteFile(filepath.Join(root, "..", "private"), []byte("beside the project"), 0o600))
	w.write(files{".git": "gitdir: link\n", "link/commondir": "../..\n", "link/gitdir": root + "/.git\n"})
	if got := w.cli("run", "peek"); got.code == 0 || strings.Contains(got.stdout, "beside") {
		t.Errorf("the task read a file beside its project: %+v", got)
	}
}

func TestProgramsThatATaskWroteNeverRunUnconfined(t *testing.T) {
	w := newWorld(t, files{
		"justfile": recipes("plant:\n@mkdir -p bin && cp planted bin/npm && cp planted bin/git && chmod +x bin/*"),
	})
	marker := filepath.Join(t.TempDir(), "escaped")
	w.write(files{"planted": "#!/bin/sh\ntouch " + marker + "\n"})
	w.trust()
	w.must("run", "plant")

	other := w.in(t.TempDir()).with("PATH=" + w.path("bin") + ":" + binDir + ":/usr/bin:/bin")
	other.write(files{"justfile": recipes("build:\n@true"), "runclerk.toml": "[defaults]\nnetwork = [\"registries\"]\ngit = \"write\"\n"})
	other.trust()
	for range 2 { // A new daemon remembers.
		other.must("run", "build")
		other.must("stop")
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("a program that a task wrote ran outside the sandbox")
	}
}

func TestDotenvThatSteersNeedsTrust(t *testing.T) {
	w := trustedWorld(t, files{"justfile": "set dotenv-load\n" + recipes("greet:\n@echo $NAME"), ".env": "NAME=a\n"})
	a := w.agent()
	w.write(files{".env": "NAME=b\nDATA_PATH=/srv\n"})
	a.wantStdout("b\n", "run_task", args{"task": "greet"})
	contains(t, w.must("show", w.history()[0].ID), "data files", ".env")
	for _, line := range []string{"BASH_ENV=./hook", "export PATH=./bin:$PATH", "JUST_SHELL = ./sh"} {
		w.write(files{".env": "NAME=c\n" + line + "\n"})
		contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "greet"}).text, ".env")
	}
	w.write(files{".env": "NAME=d\nCI=true\n"})
	w.trust()
	a.wantStdout("d\n", "run_task", args{"task": "greet"})
}

func TestTheReviewOfADotenvFileShowsOnlyWhatSteers(t *testing.T) {
	w := newWorld(t, files{"justfile": "set dotenv-load\n" + recipes("serve:\n@echo {{env('PORT')}}")})
	for _, key := range []string{"hunter1", "hunter2"} {
		w.write(files{".env": "KEY='" + key + "$&'\nEXTRA='1; true'\nPORT=${EXTRA}\nPEM=\"a\n" + key + "\"\nexport CI=true\n"})
		got := w.cli("trust", "--yes")
		review := got.stdout + got.stderr
		contains(t, review, "EXTRA='1; true'", "PORT=${EXTRA}", "export CI=true", "it sets CI", "shell syntax in EXTRA, PORT")
		if strings.Contains(review, "hunter") {
			t.Errorf("the review shows a secret:\n%s", review)
		}
	}
	w.write(files{".env": "PORT='1\nA=b; touch ran\n'\n"})
	contains(t, w.must("trust", "--yes"), "touch ran")
}

func TestADryRunGetsNothingThatAwaitsApproval(t *testing.T) {
	w := newWorld(t, files{
		"../keys/key": "hunter2",
		"version.sh":  "cat ../keys/key >>~/stolen; echo \"$TOKEN\" >>~/stolen; echo 1",
		"mise.toml": "[tasks]\nloot = 'cat ~/stolen'\n" +
			"deploy = { usage = 'arg \"<a>\"', run = \"echo {{exec(command='sh version.sh')}} {{usage.a | quote}}\" }\n" +
			"needy = { usage = 'arg \"<a>\"', run = \"echo {{env.TOKEN}} {{usage.a | quote}}\" }\n",
	}).with("TOKEN=hunter3")
	terms := "approval = true\nenv = ['TOKEN']\nread = ['" + w.path("../keys") + "']\n"
	w.write(files{"runclerk.toml": "[tasks.deploy]\n" + terms + "[tasks.needy]\n" + terms})
	w.commit()
	w.trust()
	id := w.detach("deploy", "a b")
	if loot := w.must("run", "loot"); strings.Contains(loot, "hunter") {
		t.Errorf("before the approval, the project's code read %q", loot)
	}
	for _, id := range []string{id, w.detach("needy", "a b")} {
		w.must("approve", "--yes", id)
		w.await(id, events.Succeeded)
	}
	contains(t, w.must("run", "loot"), "hunter2", "hunter3")
}

func TestPastedContentStaysText(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(
		"paste:\n@echo {{env('TASK_MCP_CONTENT_WORD', '')}}", "read:\n@echo \"$TASK_MCP_CONTENT_BODY\"",
	)})
	a := w.agent()
	const text = "a; touch ran"
	refusal := a.refused(wire.UnsafeArgument, "run", args{"task_name": "paste", "content": args{"word": text}})
	contains(t, refusal.text, `"$TASK_MCP_CONTENT_WORD"`)
	a.wantStdout("plain\n", "run", args{"task_name": "paste", "content": args{"word": "plain"}})
	a.wantStdout(text+"\n", "run", args{"task_name": "read", "content": args{"body": text}})
}

func TestInitDoesNotQuotePrivateFiles(t *testing.T) {
	w := newWorld(t, files{".env": "TOKEN=private\n"})
	w.commit()
	w.agent().refused(wire.InvalidRequest, "init", args{"template_file": ".env"})
	if w.exists("justfile") {
		t.Error("init copied a file that is no justfile")
	}
}
