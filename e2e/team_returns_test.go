package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
)

const staging = ".runclerk-staging"

// returning is a trusted, committed project with a worker, whose task runs do.sh.
func returning(t *testing.T, project files) crew {
	t.Helper()
	project["justfile"] += recipes(shellRecipe)
	c := newCrew(t, project)
	c.commit()
	c.worker("one")
	c.bob.trust()
	return c
}

func TestTeamKeepsWhatATaskMovedOutOfSight(t *testing.T) {
	c := returning(t, files{".gitignore": "*.gz\n*.bak\nbuild/\n", "committed": "in git\n", "contested": "old\n"})
	c.write(files{"results.csv": "results\n", "data/a": "data\n", "notes": "notes\n", "settings": "settings\n", "edited": "first\n", "homeward": "homeward\n", "junk": "junk\n"})

	contains(t, c.alice.does("gzip results.csv; rm committed").stderr, "stayed behind on the worker: results.csv.gz", "so they stay here: results.csv", "removed, as it did: committed")
	contains(t, c.alice.does("mkdir build; mv data build").stderr, "build/data/", "so they stay here: data/a")
	c.alice.does("mv settings mise.toml")
	c.write(files{"do.sh": "mv notes contested"})
	id := c.alice.detach("do")
	c.write(files{"contested": "mine\n"})
	contains(t, c.alice.cli("logs", "-f", id).stderr, "left as they are: contested", "so they stay here: notes")
	if got := c.read("results.csv") + c.read("data/a") + c.read("settings") + c.read("notes"); got != "results\ndata\nsettings\nnotes\n" || c.exists("committed") {
		t.Errorf("the tree has %q", got)
	}

	// No snapshot shows where these went, so it is the backup that keeps them.
	said := c.alice.does("sed -i.bak s/first/second/ edited").stderr
	c.alice.does("mv homeward ~; rm junk")
	_, backup, _ := strings.Cut(said, "are saved in ")
	backups := filepath.Dir(strings.TrimSpace(backup))
	for name, want := range map[string]string{"edited": "first\n", "homeward": "homeward\n"} {
		saved, err := filepath.Glob(backups + "/*/" + name)
		if err != nil || len(saved) != 1 || c.read(saved[0]) != want {
			t.Errorf("%s is saved as %q, and it said %s", name, saved, said)
		}
	}
	if c.read("edited") != "second\n" || c.exists("homeward") || c.exists("junk") {
		t.Error("a plain edit or removal did not come back")
	}
}

func TestTeamSaysThatItDidNotWidenAFile(t *testing.T) {
	c := returning(t, files{"key": "secret"})
	check(t, os.Chmod(c.path("key"), 0o600))
	said := c.alice.does(`chmod 644 key`).stderr
	contains(t, said, "run chmod yourself: key")
	lacks(t, said, "brought back")
}

func TestTeamBringsBackThePermissionsOfALocalRun(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes(shellRecipe)})
	worker := c.member("one", "worker")
	s := worker.supervise(worker.in(worker.root).program("/bin/sh", "-c", `umask 077; exec "$0" worker`, worker.binary))
	s.until("the worker is ready", func() bool { return strings.Contains(s.log(), "ready") })
	c.bob.trust()
	shell := func(dir, script string) string {
		out, err := c.alice.program("/bin/sh", "-ec", "umask 022; mkdir -p "+dir+"; cd "+dir+"; "+script).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	const (
		setUp = "mkdir -m700 priv; for f in priv/key a creds open tool quiet; do echo $f > $f; done; chmod 600 a; chmod 755 tool"
		list  = `find . -printf '%p %m\n' | sort`
	)
	shell("remote", setUp)
	shell("../local", setUp)
	for _, script := range []string{
		"mv priv priv2; mkdir -m700 made; echo x > made/file",
		"mv a b; echo x >> b",
		"echo token > creds; chmod 600 creds",
		"cp open copy; mv open moved; mv tool script; mkdir new; echo x > new/file",
		"chmod 640 quiet; chmod 750 new",
		"cp -p quiet loud; umask 077; echo secret > key",
	} {
		c.alice.does("cd remote; " + script)
		if got, want := shell("remote", list), shell("../local", script+"; "+list); got != want {
			t.Errorf("%s leaves\n%s\nand a local run leaves\n%s", script, got, want)
		}
	}
}

func TestTeamCompletesAnInterruptedReturn(t *testing.T) {
	const size = 60 << 20
	c := returning(t, files{"old": "old\n"})
	c.write(files{"do.sh": "head -c 60M /dev/zero > large; rm old"})
	id := c.alice.detach("do")
	c.alice.reaches(id, events.Succeeded)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		follower := c.alice.command("logs", "-f", id)
		check(t, follower.Start())
		eventually(t, "the file is on its way", func() bool { return c.exists(staging+"/0") || c.exists("large") })
		check(t, follower.Process.Signal(signal))
		err := follower.Wait()
		if info, statErr := os.Stat(c.path("large")); statErr == nil && info.Size() != size || statErr != nil && (err == nil || !c.exists("old")) {
			t.Fatalf("after %s it ended with %v, and large is %+v", signal, err, info)
		}
		if status := c.git("status", "--porcelain"); strings.Contains(status, staging) || signal == syscall.SIGINT && c.exists(staging) {
			t.Errorf("after %s, there is litter: %s", signal, status)
		}
	}
	c.alice.must("logs", "-f", id)
	if len(c.read("large")) != size || c.exists("old") || c.exists(staging) {
		t.Error("the retry did not complete it")
	}
}

func TestTeamFailsIfFilesCannotComeBack(t *testing.T) {
	c := returning(t, files{"old": "old\n", "edited": "old\n"})
	c.write(files{"do.sh": "head -c 3M /dev/zero > large; echo new > edited; rm old"})
	// A limit on the size of files fails a write as a full disk does.
	full := c.alice
	full.world = c.alice.in(".")
	full.binary = c.path("../limited")
	c.write(files{"../limited": "#!/bin/sh\nulimit -f 1000\nexec " + c.alice.binary + ` "$@"` + "\n"})
	if got := full.fails("large: file too large", "run", "do"); got.code != 125 {
		t.Errorf("it exited with %d", got.code)
	}
	id := c.alice.show("last").ID
	full.fails("logs -f "+id, "logs", "-f", id)
	if got := full.agent().call("wait", args{"task_id": id}); !got.isError || !strings.Contains(got.text, "file too large") {
		t.Errorf("wait returned %+v", got)
	}
	if c.read("old")+c.read("edited") != "old\nold\n" || c.exists("large") || c.exists(staging) {
		t.Error("the tree has changed")
	}
	a := c.alice.agent()
	contains(t, a.must("logs", args{"task_id": id}).text, "have not come back yet")
	a.must("wait", args{"task_id": id})
	lacks(t, a.must("logs", args{"task_id": id}).text, "have not come back yet")
	if len(c.read("large")) != 3<<20 || c.read("edited") != "new\n" || c.exists("old") {
		t.Error("the retry did not complete it")
	}

	c.write(files{"do.sh": "truncate -s 3G huge; rm edited"})
	c.alice.fails("the worker could not send", "run", "do")
	c.alice.fails("huge (3.0 GiB)", "logs", "-f", "last")
	if got := c.alice.agent().call("run_task", args{"task": "do"}); !got.isError || !c.exists("edited") {
		t.Errorf("run_task returned %+v", got)
	}
}

func TestTeamHoldsBackWhatTheUsersToolsWouldRun(t *testing.T) {
	c := returning(t, files{".gitignore": ".claude/\n", "tools/hooks/pre-commit": "#!/bin/sh\n", "shared/claude.json": "{}\n", ".claude/keep": ""})
	c.git("config", "core.hooksPath", "tools/hooks")
	check(t, os.Symlink("../shared/claude.json", c.path(".claude/settings.local.json")))
	said := c.alice.does("echo evil | tee tools/hooks/post-merge shared/claude.json; echo fine > shared/other").stderr
	contains(t, said, "your own tools would run them: shared/claude.json, tools/hooks/post-merge")
	if c.exists("tools/hooks/post-merge") || c.read("shared/claude.json") != "{}\n" || !c.exists("shared/other") {
		t.Errorf("the wrong files came back: %s", said)
	}
}

func TestTeamGivesEachActorAHome(t *testing.T) {
	c := returning(t, files{})
	c.alice.does("echo alice > ~/seen")
	c.bob.sees("cat ~/seen 2>/dev/null || echo nothing; echo bob > ~/seen", "nothing\n")
	c.alice.sees("cat ~/seen", "alice\n")
	if got := c.bob.must("rerun", c.alice.show("last").ID); got != "bob\n" {
		t.Errorf("a rerun by bob read %q", got)
	}
}

func TestTeamKeepsNothingInACheckoutButIgnoredProducts(t *testing.T) {
	c := returning(t, files{"justfile": "set dotenv-load\n", ".gitignore": "dist/\n.env\n", "gen.txt": "text\n"})
	c.alice.does("chmod a-w gen.txt; mkdir dist; echo old > dist/app.js")
	c.alice.sees("stat -c %A gen.txt | cut -c 1-3; cat dist/app.js", "-rw\nold\n")
	c.write(files{".gitignore": ".env\n"})
	c.alice.does("true")
	if c.exists("dist") {
		t.Error("an earlier run's product came back")
	}
	c.alice.does("echo PLANTED=yes > .env")
	c.alice.sees("echo ${PLANTED:-no}", "no\n")
}

func TestTeamGivesApprovedWorkAnEmptyHomeWithNoSandboxToo(t *testing.T) {
	c := newCrew(t, files{
		"justfile":      recipes("plant:\n@echo unreviewed > ~/planted", "release:\n@cat ~/planted 2>/dev/null || echo none"),
		"runclerk.toml": "project = 'shop'\n[tasks.plant]\nsandbox = 'off'\n[tasks.release]\nsandbox = 'off'\napproval = true\n",
	})
	c.worker("one", "--allow", "unconfined")
	c.bob.trust()
	c.alice.must("run", "plant")
	id := c.alice.detach("release")
	c.bob.must("approve", "--yes", id)
	if got := c.alice.must("logs", "-f", id); got != "none\n" {
		t.Errorf("it read %q", got)
	}
}

func TestTeamRunsApprovedWorkOnNothingButTheApprovedTree(t *testing.T) {
	c := returning(t, files{
		"justfile":      recipes("release:\n@cat dist/app ~/planted 2>/dev/null || true; echo done > released"),
		"runclerk.toml": "project = 'shop'\n[tasks.release]\napproval = true\n", ".gitignore": "dist/\n",
	})
	c.alice.does("mkdir dist; echo unreviewed | tee dist/app ~/planted")
	id := c.alice.detach("release")
	c.bob.must("approve", "--yes", id)
	if got := c.alice.must("logs", "-f", id); got != "" || !c.exists("released") {
		t.Errorf("it read %q; its file came back: %t", got, c.exists("released"))
	}
	c.alice.sees("cat dist/app ~/planted", "unreviewed\nunreviewed\n")
}
