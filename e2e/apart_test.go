package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestLastStaysInTheCallersWorktree(t *testing.T) {
	project := files{"justfile": recipes("where:\n@basename $PWD", heldRecipe)}
	w := trustedWorld(t, project)
	w.commit()
	w.git("worktree", "add", "-q", "../branch")
	other := w.in("../other")
	other.write(project)
	other.trust()
	here, branch := w.agent(), w.in("../branch").agent()

	mine := here.must("run_task", args{"task": "where"})
	branch.refused(wire.NotFound, "cancel", args{"task_id": "last"})
	branch.must("run_task", args{"task": "where"})
	held := other.detach("held")
	other.await(held, events.Running)
	for _, tool := range []string{"cancel", "wait", "logs"} {
		if got := here.must(tool, args{"task_id": "last"}); got.ID != mine.ID {
			t.Errorf("%s took %s for the last, and should take %s", tool, got.ID, mine.ID)
		}
	}
	branch.wantStdout("branch\n", "logs", args{"task_id": "LAST"})
	if got := here.must("logs", args{"task_id": "last", "project": "../other"}); got.ID != held || got.Status != events.Running {
		t.Errorf("the other project's last is %+v", got.Record)
	}
}

func TestLastStaysWithTheActorOnATeam(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("one:\n@true")})
	c.worker("one")
	c.bob.trust()
	c.alice.must("push")
	stdio, overHTTP := c.alice.agent(), c.alice.httpAgent()
	hers := stdio.must("run_task", args{"task": "one"})
	c.bob.must("run", "one") // He has the project at the same path.
	for _, a := range []agent{stdio, overHTTP} {
		if got := a.must("logs", args{"task_id": "last"}); got.ID != hers.ID {
			t.Errorf("the last is %s's %s", got.Actor, got.ID)
		}
	}

	blog := c.alice.in("../blog")
	blog.write(files{"justfile": c.read("justfile"), "runclerk.toml": "project = 'blog'\n"})
	c.bob.in("../blog").trust()
	blog.must("run", "one")
	contains(t, overHTTP.refused(wire.InvalidRequest, "cancel", args{"task_id": "last"}).text, "2 projects")
	if got := overHTTP.must("wait", args{"task_id": "last", "project": "shop"}); got.ID != hers.ID {
		t.Errorf("shop's last is %s of %s", got.ID, got.Project)
	}
}

func TestATokenCountsOnlyItsOwnProjects(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": "project = 'shop'\n[tasks.ask]\napproval = true\n", "justfile": recipes("ask:\n@true")})
	c.gate()
	c.worker("any", "--slots", "1", "--allow", "paths")
	c.member("shops-own", "worker", "--project", "shop").startWorker("--pool", "other")
	c.bob.trust()
	c.alice.reaches(c.alice.detach("gated", "a"), events.Running)
	c.alice.detach("gated", "b")
	c.alice.detach("ask")

	if got := c.member("sam", "agent", "--project", "shop").status(); got.Running != 1 || got.Queued != 1 || got.Awaiting != 1 || len(got.Workers) != 2 || got.Workers[0].Busy != 1 {
		t.Errorf("shop's token sees %+v", got.Load)
	}
	dan := c.member("dan", "reviewer", "--project", "blog")
	if got := dan.status(); got.Running+got.Queued+got.Awaiting != 0 || got.OldestWaitMS != 0 || len(got.Workers) != 1 || got.Workers[0].Busy != 0 {
		t.Errorf("blog's token sees %+v", got.Load)
	}
	page := dan.visitor().get(http.StatusOK, "/workers")
	contains(t, page, "<b>0</b>running", "<b>0</b>queued", "<b>0</b>awaiting")
	if strings.Contains(page, "shops-own") || strings.Contains(page, `class="badge"`) {
		t.Errorf("blog's page tells of shop:\n%s", page)
	}
}

func TestClearingCachesAsksThisMachineAndNotTheServer(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes(heldRecipe, "fill:\n@echo kept >> ~/cache; cat ~/cache")})
	local := c.alice.with("RUNCLERK_SERVER=local")
	t.Cleanup(func() { local.cli("stop") })
	local.trust()
	local.must("run", "fill")
	held := local.detach("held")
	local.await(held, events.Running)
	c.alice.fails("tasks are running", "cache", "clear", "--all")
	local.must("cancel", held)
	c.alice.must("cache", "clear")
	if got := local.must("run", "fill"); got != "kept\n" {
		t.Errorf("after the clearing, the cache held %q", got)
	}

	worker := c.member("one", "worker")
	worker.startWorker()
	t.Cleanup(func() { worker.cli("stop") }) // Clearing starts a daemon beside the worker.
	worker.fails("stop it first", "cache", "clear", "--all")
}

func TestTextThatIsNotUTF8IsRefusedByName(t *testing.T) {
	w := trustedWorld(t, targeted)
	w.with("TARGET=caf\xe9").fails("TARGET, which the task is granted, is not UTF-8", "run", "aim")
	latin := w.in("../caf\xe9")
	latin.write(targeted)
	latin.fails(`caf\xe9" is not UTF-8`, "list")
}
