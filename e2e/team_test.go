package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A crew is a team with an agent, alice, and a reviewer, bob. Both stand in the project, shop.
type crew struct {
	*team
	alice, bob member
}

func newCrew(t *testing.T, project files, config ...string) crew {
	t.Helper()
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n"})
	w.write(project)
	w.setDaemonConfig(strings.Join(config, "\n"))
	tm := w.team()
	return crew{tm, tm.member("alice", "agent"), tm.member("bob", "reviewer")}
}

// gatedRecipe prints a line, and another once the test has opened a gate. Its worker needs --allow paths.
const gatedRecipe = "gated name:\n@echo started >> ../gates/{{name}}.log; echo before; until [ -e ../gates/{{name}} ]; do sleep 0.1; done; echo after"

// gate adds the gated recipe to the project, and returns the folder of its gates.
func (c crew) gate() *world {
	c.t.Helper()
	gates := c.in("../gates")
	gates.write(files{"keep": ""})
	c.write(files{
		"justfile":      c.read("justfile") + recipes(strings.ReplaceAll(gatedRecipe, "../gates", gates.dir)),
		"runclerk.toml": c.read("runclerk.toml") + fmt.Sprintf("[tasks.gated]\nwrite = [%q]\n", gates.dir),
	})
	return gates
}

// direct returns a client with the member's token and no files.
func (m member) direct() *client.Client {
	m.t.Helper()
	remote, err := client.NewRemote(m.url, m.token)
	check(m.t, err)
	c := client.NewTeam(remote, func(string) (string, bool) { return "", false }, nil)
	m.t.Cleanup(c.Close)
	return c
}

// reaches is await without a process for each look.
func (m member) reaches(id string, status events.Status) wire.Record {
	m.t.Helper()
	c := m.direct()
	eventually(m.t, id+" is "+string(status), func() bool {
		view, err := c.Look(m.t.Context(), wire.Look{ID: id, WaitMS: 200})
		check(m.t, err)
		return view.Execution.Status == status || view.Execution.Status.Final()
	})
	return m.await(id, status)
}

func (m member) prints(want string, args ...string) {
	m.t.Helper()
	if got := m.must(append([]string{"run"}, args...)...); got != want {
		m.t.Errorf("%q printed %q, and should print %q", args, got, want)
	}
}

func TestTeamOfTwoPeopleAndTwoWorkers(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("show:\n@cat note.txt"), "note.txt": "committed\n"})
	gates := c.gate()
	c.commit()
	c.git("clone", "-q", ".", "../bobs")
	c.bob.world = c.bob.in("../bobs")
	c.alice.fails("no worker is connected", "run", "show")
	c.worker("one", "--slots", "1", "--name", "a", "--allow", "paths")
	c.worker("two", "--slots", "1", "--name", "b", "--allow", "paths")
	c.bob.trust()

	c.alice.write(files{"note.txt": "alice's edit\n"})
	c.bob.write(files{"note.txt": "bob's edit\n"})
	a := c.alice.agent()
	a.wantStdout("alice's edit\n", "run_task", args{"task": "show"})
	c.bob.prints("bob's edit\n", "show")
	c.alice.write(files{"note.txt": "alice's next\n"})
	a.wantStdout("alice's next\n", "run_task", args{"task": "show"})

	live := c.alice.command("run", "gated", "x")
	stdout, err := live.StdoutPipe()
	check(t, err)
	check(t, live.Start())
	lines := bufio.NewReader(stdout)
	if line, _ := lines.ReadString('\n'); line != "before\n" {
		t.Fatalf("while it ran, it printed %q", line)
	}
	c.bob.prints("bob's edit\n", "show")
	gates.write(files{"x": ""})
	if rest, _ := io.ReadAll(lines); live.Wait() != nil || string(rest) != "after\n" {
		t.Errorf("it went on with %q", rest)
	}
	for _, reader := range []member{c.alice, c.bob} {
		h := reader.history()
		workers := h[0].Worker + " " + h[1].Worker
		if len(h) != 5 || h[0].Actor != "bob" || h[1].Actor != "alice" || h[0].Project != "shop" || workers != "one@a two@b" && workers != "two@b one@a" {
			t.Errorf("the history is %+v", h)
		}
	}

	first := c.alice.history()[4]
	if got := c.bob.must("rerun", first.ID); got != "alice's edit\n" {
		t.Errorf("the rerun printed %q", got)
	}
	if again := c.bob.show("last"); again.Snapshot != first.Snapshot || again.RerunOf != first.ID || again.Actor != "bob" {
		t.Errorf("the rerun is %+v", again)
	}
	contains(t, c.bob.must("audit", "verify"), "0 missing, 0 altered")
}

func TestTeamTrustsAndApprovesTheStoredSnapshot(t *testing.T) {
	c := newCrew(t, files{
		"justfile":      recipes("build:\n@echo planted > product; touch ~/planted; echo $HOME", "deploy:\n@cat app.txt; echo key $KEY; ls product ~/planted 2>/dev/null; echo $KEY > copy; true"),
		"runclerk.toml": "project = 'shop'\n[tasks.deploy]\nsecrets = ['KEY']\n", ".gitignore": "product\n", "app.txt": "first\n",
	})
	worker := c.member("one", "worker")
	worker.startWorker()
	c.bob.world = c.bob.in(c.home) // A reviewer needs no checkout.
	a := c.alice.agent()
	trustAsTold := func() string {
		refusal := a.refused(wire.Untrusted, "run_task", args{"task": "build"}).text
		contains(t, refusal, c.url+"/review")
		_, told, _ := strings.Cut(refusal, "run: runclerk ")
		command := strings.Fields(told)[:5]
		command = append(command, "--yes")
		c.alice.fails("needs a reviewer", command...)
		return c.bob.must(command...)
	}
	contains(t, trustAsTold(), "justfile", "deploy", "KEY")
	c.write(files{"justfile": c.read("justfile") + recipes("extra:\n@true")})
	contains(t, trustAsTold(), "+extra:")
	a.must("run_task", args{"task": "build"})

	c.write(files{"app.txt": "second\n"})
	waiting := a.must("run_task", args{"task": "deploy"})
	contains(t, waiting.Next, "runclerk approve "+waiting.ID, c.url+"/review")
	c.alice.fails("needs a reviewer", "approve", "--yes", waiting.ID)
	contains(t, c.bob.must("approve", "--yes", waiting.ID), "app.txt (added)", "+second")
	contains(t, c.bob.reaches(waiting.ID, events.Errored).Reason, "KEY", "runclerk secret set")

	c.alice.fails("held by its workers", "secret", "set", "KEY")
	set := worker.command("secret", "set", "KEY", "--project", "shop")
	set.Stdin = strings.NewReader("a-long-secret-value\n")
	check(t, set.Run())
	id := c.alice.detach("deploy")
	c.write(files{"app.txt": "after asking\n"})
	c.bob.must("approve", "--yes", id)
	out := c.alice.must("logs", "-f", id)
	if !strings.HasPrefix(out, "second\nkey ") || strings.Count(out, "\n") != 2 || strings.Contains(out, "secret-value") || strings.Contains(out, "key \n") || c.exists("copy") {
		t.Errorf("with a secret, it printed %q; its file came back: %t", out, c.exists("copy"))
	}

	own := c.bob.in(c.dir).detach("deploy")
	c.bob.fails("never approves its own", "approve", "--yes", own)
	c.bob.must("reject", own)
	contains(t, c.alice.must("show", id), "alice", "bob", "one@")
	c.bob.must("untrust", "--project", "shop")
	a.refused(wire.Untrusted, "run_task", args{"task": "build"})
}

func TestTeamPoolsAndTheCeiling(t *testing.T) {
	c := newCrew(t, files{
		"justfile":      recipes("plain:\n@true", "large:\n@true", "loose:\n@true", "reads:\n@true", "dials:\n@true"),
		"runclerk.toml": "project = 'shop'\n[tasks.large]\npool = 'big'\n[tasks.loose]\nsandbox = 'off'\n[tasks.reads]\nread = ['/opt']\n[tasks.dials]\nnetwork = ['127.0.0.1:9']\n",
	})
	c.worker("small", "--name", "a")
	c.member("foreign", "worker", "--project", "other").startWorker("--allow", "paths,ports,unconfined")
	c.bob.trust()
	a := c.alice.agent()
	stuck := map[string]string{}
	eventually(t, "the server has waited for workers", func() bool { return c.alice.status().AgeMS > 3000 })
	for task, need := range map[string]string{"large": "--pool big", "loose": "--allow unconfined", "reads": "--allow paths", "dials": "--allow ports"} {
		r := a.must("run_task", args{"task": task})
		contains(t, r.text, "queued", "no connected worker can take it", "runclerk worker "+need)
		stuck[task] = r.ID
	}
	c.worker("big", "--pool", "big", "--name", "b")
	if large, plain := c.alice.reaches(stuck["large"], events.Succeeded), a.must("run_task", args{"task": "plain"}); large.Worker != "big@b" || plain.Worker != "small@a" {
		t.Errorf("they ran on %s and %s", large.Worker, plain.Worker)
	}
	c.worker("wide", "--name", "c", "--allow", "paths,ports,unconfined")
	delete(stuck, "large")
	for _, id := range stuck {
		if r := c.alice.reaches(id, events.Succeeded); r.Worker != "wide@c" {
			t.Errorf("%s ran on %s", r.TaskName, r.Worker)
		}
	}
	c.alice.fails("needs a worker token", "worker")
}

func TestTeamIsFairAndLimitsEachActor(t *testing.T) {
	c := newCrew(t, nil, "max_waiting = 500")
	gates := c.gate()
	c.worker("one", "--slots", "1", "--allow", "paths")
	c.bob.trust()
	c.alice.must("push")
	holding, alice := c.alice.detach("gated", "first"), c.alice.direct()
	c.alice.reaches(holding, events.Running)
	queue := func() error {
		_, err := alice.Run(t.Context(), wire.Run{Submission: wire.Submission{Source: wire.Source{Project: "shop"}}, Task: "gated", Words: []string{"never"}})
		return err
	}
	for range 500 {
		check(t, queue())
	}
	c.alice.fails("alice has 500 executions waiting", "run", "gated", "more")
	bobs := c.bob.detach("gated", "bob")
	gates.write(files{"first": ""})
	c.bob.reaches(bobs, events.Running)
	if queued := c.bob.status().Queued; queued != 500 {
		t.Errorf("bob's started with %d of alice's 500 still queued", queued)
	}

	c.alice.fails("needs a reviewer", "cancel", bobs)
	c.bob.must("cancel", c.alice.history("--actor", "alice")[0].ID)
	check(t, queue())
	peer := c.alice.raw()
	eventually(t, "alice has too many requests open", func() bool {
		for range 100 {
			check(t, peer.Conn.PublishRequest(wire.Subject(peer.Prefix, string(wire.OpLook)), wire.Inbox("alice")+".unread", []byte(`{"id":"last","wait_ms":20000}`)))
		}
		return askRaw(t, peer, wire.OpLook, wire.Look{ID: "last"}) == wire.LimitExceeded
	})
	c.must("token", "revoke", "alice")
	if queued := c.bob.status().Queued; queued != 0 {
		t.Errorf("%d of a revoked token's executions still wait", queued)
	}
}

func TestTeamLimitsTheRateOfEachActor(t *testing.T) {
	c := newCrew(t, nil, "requests_per_second = 2")
	alice := c.alice.direct()
	var err error
	eventually(t, "alice is refused", func() bool {
		_, err = client.Call(t.Context(), alice, wire.OpStatus, wire.None{})
		return err != nil
	})
	if !wire.Is(err, wire.RateLimited) || !strings.Contains(err.Error(), "alice is over the limit of 2 requests a second") {
		t.Errorf("got %v", err)
	}
	c.bob.must("history")
}

func TestTeamInstallsAMissingToolOnTheWorker(t *testing.T) {
	c := newCrew(t, nil)
	options := c.publishHello()
	// The install lasts until the test has seen it named.
	gates := c.in("../gates")
	gates.write(files{"keep": ""})
	c.write(files{
		"runclerk.toml": c.read("runclerk.toml") + fmt.Sprintf("read = [%q]\n", gates.dir),
		"mise.toml": fmt.Sprintf("[tools]\n'http:hello' = { version = '1.2.0', %s, postinstall = 'until [ -e %s/open ]; do sleep 0.1; done' }\n[tasks.greet]\nrun = 'hello'\n",
			options, gates.dir),
	})
	worker, home := c.member("one", "worker"), c.in("../worker-home")
	home.write(files{".config/mise/config.toml": c.read("../home/.config/mise/config.toml")})
	worker.world = worker.with("HOME=" + home.dir)
	worker.startWorker("--slots", "1", "--allow", "ports,paths")
	c.bob.trust()
	first := c.alice.service("run", "greet")
	first.until("it names the install", func() bool { return strings.Contains(first.log(), "its worker is installing http:hello@1.2.0") })
	gates.write(files{"open": ""})
	<-first.exited
	contains(t, first.log(), "hello 1.2.0\n")
	c.alice.prints("hello 1.2.0\n", "greet")
	const store = ".local/share/mise/installs/http-hello/1.2.0"
	h := c.alice.history()
	if len(h) != 3 || h[1].Kind != events.KindInstall || h[1].Actor != "alice" || h[1].Worker != h[2].Worker || !home.exists(store) || c.in(c.home).exists(store) {
		t.Errorf("the history is %+v", h)
	}
}

func TestTeamServerRestoresFromABackup(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("show:\n@cat note.txt"), "note.txt": "pushed\n"})
	c.worker("one")
	c.bob.trust()
	c.alice.must("push")
	c.write(files{"note.txt": "only run\n"})
	c.alice.prints("only run\n", "show")
	id, backup := c.alice.show("last").ID, c.path("../backup")
	c.bob.fails("admin", "backup", backup)
	c.member("root-of-all", "admin").must("backup", backup)
	c.server.stop(syscall.SIGTERM)
	check(t, os.RemoveAll(c.data))

	c.must("restore", backup)
	c.flags = append(c.flags, "--slots", "1")
	c.start()
	c.alice.httpAgent().wantStdout("pushed\n", "run_task", args{"task": "show"})
	if got := c.alice.must("rerun", id); got != "only run\n" {
		t.Errorf("the rerun printed %q", got)
	}
	contains(t, c.bob.must("audit", "verify"), "0 missing, 0 altered")
}
