package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestTeamKeepsRepositoriesOfOneNameApart(t *testing.T) {
	w := newWorld(t, files{})
	tm := w.team()
	alice, bob := tm.member("alice", "agent"), tm.member("bob", "reviewer")
	tm.worker("one")
	checkout := func(m member, dir, remote string) member {
		w.write(files{"../" + dir + "/justfile": recipes("hello:\n@echo hello")})
		m.world = m.in(w.path("../" + dir))
		m.commit()
		m.git("remote", "add", "origin", remote)
		return m
	}
	checkout(bob, "acme", "https://bob:PASSWORD@example.com/acme/api.git").trust()
	checkout(alice, "ssh", "git@example.com:acme/api.git").prints("hello\n", "hello")

	other := checkout(bob, "other", "https://example.com/other/api.git")
	before := other.status().SnapshotBytes
	other.write(files{"private": "not for acme\n"})
	for _, command := range [][]string{{"run", "hello"}, {"list"}, {"push"}, {"trust", "--yes"}, {"untrust"}} {
		other.fails(`api on this server is example.com/acme/api, and this is example.com/other/api`, command...)
	}
	contains(t, other.agent().refused(wire.NoProject, "run_task", args{"task": "hello"}).text, `runclerk.toml: project = "NAME"`)
	if other.status().SnapshotBytes != before {
		t.Error("its files were stored in the other project")
	}

	other.write(files{"runclerk.toml": "project = 'other-api'\n"})
	other.fails("is not trusted", "run", "hello")
	other.trust()
	other.prints("hello\n", "hello")
	other.write(files{"runclerk.toml": "project = 'api'\n"}) // As a fork would.
	other.trust()
	other.prints("hello\n", "hello")
	if h := bob.history("--project", "api"); len(h) != 2 {
		t.Errorf("the history of api is %+v", h)
	}
	if log := bob.must("audit", "export"); strings.Contains(strings.ToUpper(log), "PASSWORD") || strings.Count(log, "project.named") != 2 {
		t.Errorf("the log is %s", log)
	}
}

// A project that was trusted with no word of its repository belongs to the first that runs its trusted config.
func TestTeamNamesAProjectAtItsFirstRun(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("hello:\n@echo hello")})
	w.commit()
	w.git("remote", "add", "origin", "https://example.com/acme/api.git")
	tm := w.team()
	bob := tm.member("bob", "reviewer")
	tm.worker("one")
	_, told, _ := strings.Cut(bob.fails("is not trusted", "run", "hello").stderr, "run: runclerk ")
	bob.must(append(strings.Fields(told)[:5], "--yes")...)
	stranger := tm.member("eve", "agent")
	stranger.world = stranger.in("../stranger")
	stranger.write(files{"justfile": "other:\n"})
	stranger.commit()
	stranger.git("remote", "add", "origin", "https://example.com/stranger/api.git")
	stranger.must("push")
	bob.prints("hello\n", "hello")
	w.git("remote", "set-url", "origin", "https://example.com/other/api.git")
	bob.fails("is example.com/acme/api", "run", "hello")
}

func TestTeamLetsOnlyAReviewerMoveAName(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("hello:\n@echo hello")})
	w.commit()
	tm := w.team()
	alice, bob := tm.member("alice", "agent", "--project", "api"), tm.member("bob", "reviewer", "--project", "api")
	olga := tm.member("olga", "reviewer", "--project", "blog")
	tm.worker("one")
	w.git("remote", "add", "origin", "https://example.com/other/api.git")
	olga.fails("not for the project api", "push")
	alice.must("push")

	w.git("remote", "set-url", "origin", "https://example.com/acme/api.git")
	bob.fails("runclerk take-name", "trust", "--yes")
	alice.fails("needs a reviewer", "take-name")
	lacks(t, olga.fails("not for the project api", "take-name").stderr, "other/api")
	bob.must("take-name")
	bob.trust()

	tm.server.stop(syscall.SIGTERM)
	tm.start()
	w.git("remote", "set-url", "origin", "https://example.com/other/api.git")
	alice.fails("is example.com/acme/api", "push")
}

func TestTeamTellsApartRepositoriesWithNoRemote(t *testing.T) {
	hello := recipes("hello:\n@echo hello")
	w := newWorld(t, files{"a/api/justfile": hello, "b/api/justfile": hello, "b/api/other": ""})
	tm := w.team("--slots", "1")
	bob := tm.member("bob", "reviewer")
	first, second := bob, bob
	first.world, second.world = bob.in("a/api"), bob.in("b/api")
	first.trust()
	first.commit()
	first.prints("hello\n", "hello")
	second.commit()
	second.fails("is a repository with no remote and the first commit "+first.git("rev-parse", "--short=12", "HEAD"), "run", "hello")
}
