package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// noise returns text that does not compress, and differs for each seed.
func noise(seed, bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data) // It cannot fail.
	return string(data)
}

func (m member) stored(actor string) int64 {
	m.t.Helper()
	for _, u := range m.status().SnapshotUsage {
		if u.Actor == actor {
			return u.Bytes
		}
	}
	return 0
}

func TestTeamKeepsEachActorWithinItsQuota(t *testing.T) {
	const megabyte = 1 << 20
	c := newCrew(t, files{
		"justfile":      recipes("show:\n@wc -c < data", "later:\n@wc -c < data", "make:\n@head -c 1000000 /dev/urandom > made"),
		"runclerk.toml": "project = 'shop'\n[tasks.later]\napproval = true\n", "data": noise(0, megabyte),
	}, "snapshot_quota = '6MiB'")
	c.worker("one")
	c.bob.trust()
	c.write(files{"data": noise(1, megabyte+1)})
	waiting := c.alice.detach("later")
	c.write(files{"data": noise(2, megabyte), "justfile": c.read("justfile") + recipes("extra:\n@true")})
	_, told, _ := strings.Cut(c.alice.cli("run", "show").stderr, "--snapshot ")
	for seed := range 8 {
		c.write(files{"data": noise(3+seed, megabyte)})
		c.alice.must("list")
	}
	before := c.bob.stored("alice")
	c.server.stop(syscall.SIGKILL)
	c.start()
	if after := c.bob.stored("alice"); before > 6*megabyte || after != before || c.alice.stored("bob") != 0 {
		t.Errorf("alice had %d bytes, and after a restart %d; she is told of %d of bob's", before, after, c.alice.stored("bob"))
	}
	contains(t, c.bob.must("status"), "alice: ", "of a quota of 6")

	c.write(files{"data": noise(20, 7*megabyte)})
	c.alice.fails("snapshot_quota", "list")
	c.alice.fails("needs an admin", "snapshots", "prune", "--actor", "bob")
	c.fails("no actor named", "snapshots", "prune", "--actor", "alicia")
	c.must("snapshots", "prune", "--all")
	if left := c.bob.stored("alice"); left > 5*megabyte/2 {
		t.Errorf("alice still has %d bytes", left)
	}

	// What an execution and a review wait on has outlived all that.
	c.bob.must("approve", "--yes", waiting)
	if got := strings.TrimSpace(c.bob.must("logs", "-f", waiting)); got != fmt.Sprint(megabyte+1) {
		t.Errorf("the approved task printed %q", got)
	}
	c.bob.must("trust", "--yes", "--project", "shop", "--snapshot", strings.Fields(told)[0])

	c.write(files{"data": ""})
	before = c.bob.stored("alice")
	c.alice.must("run", "make")
	if grown := c.bob.stored("alice") - before; grown < 1000000 || c.bob.stored("one") > 0 {
		t.Errorf("a result grew alice's total by %d bytes, and the worker's by %d", grown, c.bob.stored("one"))
	}
}

func TestTeamRemovesTheOutputOfWhoeverFloods(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("say:\n@echo kept", "flood:\n@head -c 400000 /dev/zero")}, "output_budget = '1MiB'")
	c.worker("one")
	c.bob.trust()
	c.bob.prints("kept\n", "say")
	bobs, first := c.bob.history()[0].ID, c.alice.detach("flood")
	c.alice.reaches(first, events.Succeeded)
	for range 5 {
		c.alice.must("run", "flood")
	}
	eventually(t, "the output is within its budget", func() bool { return c.bob.status().OutputBytes <= 1<<20 })
	backup := c.path("../backup")
	c.must("backup", backup)
	c.server.stop(syscall.SIGKILL)
	c.start()
	restored := c.with("RUNCLERK_HOME=" + c.path("../restored"))
	restored.must("restore", backup)
	defer restored.must("stop")
	for _, shell := range []*world{c.bob.world, restored} {
		contains(t, shell.must("logs", bobs), "kept")
		shell.fails("removed to keep the store within its budget", "logs", first)
		contains(t, shell.must("audit", "verify"), "0 missing, 0 altered")
	}
}

// The disk has 32 MiB, and no setting is changed.
func TestOneActorCannotFillTheDiskOfAServerThatRunsTasks(t *testing.T) {
	w := newWorld(t, files{
		"runclerk.toml": "project = 'shop'\n", ".gitignore": "built\n",
		"justfile": recipes("ok:\n@echo ok", "flood:\n@head -c 6000000 /dev/zero",
			"fill-checkout:\n@head -c 40000000 /dev/zero > built; sleep 60", "fill-home:\n@head -c 40000000 /dev/zero > ~/cache; sleep 60"),
	})
	w.onSmallDisk()
	tm := w.team("--slots", "2")
	alice, bob := tm.member("alice", "agent"), tm.member("bob", "reviewer")
	bob.trust()
	junk := alice.in("../junk")
	for seed := range 14 {
		junk.write(files{"runclerk.toml": fmt.Sprintf("project = 'junk%d'\n", seed%7), "justfile": recipes("ok:\n@true"), "data": noise(seed, 2<<20)})
		junk.must("list")
	}
	bob.prints("ok\n", "ok")

	junk.write(files{"data": strings.Repeat("compresses to nothing\n", 2<<20)})
	junk.fails("share of the disk", "list")
	bob.prints("ok\n", "ok")

	for _, task := range []string{"fill-checkout", "fill-home"} {
		alice.fails("share of the disk", "run", task)
		bob.prints("ok\n", "ok")
	}
	for range 5 {
		alice.must("run", "flood")
	}
	bob.prints("ok\n", "ok")
}

func TestAnActorsShareOfAServersDiskCoversAllItsProjectsAndInodes(t *testing.T) {
	w := newWorld(t, files{".gitignore": "built\n", "justfile": recipes("ok:\n@echo ok", "cache:\n@head -c 3000000 /dev/zero > ~/cache",
		"litter:\n@mkdir built; cd built; seq 2000 | xargs touch; sleep 60")})
	w.onSmallDisk()
	tm := w.team("--slots", "2")
	alice, bob := tm.member("alice", "agent"), tm.member("bob", "reviewer")
	for i := range 11 { // Each alone is well within her share.
		w.write(files{"runclerk.toml": fmt.Sprintf("project = 'shop%d'\n", i)})
		bob.trust()
		alice.must("run", "cache")
	}
	bob.prints("ok\n", "ok")

	alice.fails("share of the disk", "run", "litter")
	junk := alice.in("../junk")
	junk.write(files{"justfile": recipes("ok:\n@true")})
	for i := range 1200 {
		junk.write(files{fmt.Sprint(i): ""})
	}
	junk.fails("inodes on the worker", "list")
	bob.prints("ok\n", "ok")
}

func TestATaskIsNotStoppedForWhatOthersWroteToTheServersDisk(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n", "data": strings.Repeat("x", 8<<20)})
	disk := w.onSmallDisk()
	c := crew{team: w.team("--slots", "1", "--allow", "paths")}
	gates, bob := c.gate(), c.member("bob", "reviewer")
	bob.trust()
	id := bob.detach("gated", "x")
	eventually(t, "the task has begun", func() bool { return bob.must("logs", id) == "before\n" })
	disk.leave(6 << 20) // That is less than bob has.
	gates.write(files{"x": ""})
	bob.reaches(id, events.Succeeded)
}

// The worker's disk has 32 MiB, so an actor's share is 16, and it runs out with 6 left.
func TestAnActorPassesItsShareOfAWorkerOnlyWhileItIsAloneAndThereIsRoom(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("build:\n@head -c 22000000 /dev/zero > ~/big",
		"hog:\n@head -c 22000000 /dev/zero > ~/big; sleep 60", "fill:\n@head -c 40000000 /dev/zero > ~/big; sleep 60")})
	gates, cramped := c.gate(), c.member("cramped", "worker")
	cramped.onSmallDisk()
	cramped.startWorker("--slots", "2", "--allow", "paths")
	c.bob.trust()
	c.alice.must("run", "build")
	c.alice.must("run", "build")
	c.alice.fails("share of the disk", "run", "fill")

	bobs := c.bob.detach("gated", "x")
	eventually(t, "bob's task has begun", func() bool { return c.bob.must("logs", bobs) == "before\n" })
	c.alice.fails("share of the disk", "run", "hog")
	gates.write(files{"x": ""})
	c.bob.reaches(bobs, events.Succeeded)
}

func TestWhatOneActorHasLeftOnAWorkerMakesRoomForAnother(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("build n:\n@for i in $(seq {{n}}); do head -c 1000000 /dev/zero > ~/$i; sleep 0.05; done")})
	cramped := c.member("cramped", "worker")
	cramped.onSmallDisk()
	cramped.startWorker()
	c.bob.trust()
	c.alice.must("run", "build", "19")
	c.bob.must("run", "build", "19")
}

func TestAWorkerWithAFullDiskLeavesTheWorkToOthersAndMakesRoom(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@true", "cache:\n@head -c 10000000 /dev/zero > ~/cache")})
	cramped := c.member("cramped", "worker")
	disk := cramped.onSmallDisk()
	worker := cramped.startWorker()
	c.bob.trust()
	c.alice.must("run", "cache")
	worker.signal(syscall.SIGSTOP) // Otherwise it may make room while the disk is being filled, and lose that too.
	disk.leave(0)
	worker.signal(syscall.SIGCONT)
	eventually(t, "the worker has made room", func() bool { return c.bob.cli("run", "ok").code == 0 })

	c.worker("roomy")
	disk.leave(0)
	eventually(t, "status names the worker", func() bool { return strings.Contains(c.bob.cli("status").stderr, "the worker cramped@") })
	if status, body := fetchURL(c.url + "/readyz"); body != "degraded: workers\n" {
		t.Errorf("/readyz answers %d %s", status, body)
	}
	c.write(files{"edit": "for a worker to look at"})
	c.alice.must("push")
	c.alice.sixSucceedOn("roomy")
	disk.leave(32 << 20)
	c.bob.awaitHealth()
}

func TestAnActorsPartOfTheLogOutlastsARestart(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n", "justfile": recipes("ok:\n@true")})
	disk := w.onSmallDisk()
	tm := w.team()
	alice, bob := tm.member("alice", "agent"), tm.member("bob", "reviewer")
	tm.worker("one")
	bob.trust()
	alice.must("push")
	c := alice.direct()
	send := func() error {
		content := map[string]string{"note": strings.Repeat(events.NewID(), 2400)}
		_, err := c.Run(t.Context(), wire.Run{Submission: wire.Submission{Source: wire.Source{Project: "shop"}}, Task: "ok", Content: content})
		return err
	}
	eventually(t, "alice is refused", func() bool { return wire.Is(send(), wire.LimitExceeded) })
	free := disk.free()
	tm.server.stop(syscall.SIGTERM)
	disk.leave(free) // A stop frees the read model's journal, and her part grows with the free space.
	tm.start()
	if err := send(); !wire.Is(err, wire.LimitExceeded) {
		t.Errorf("after a restart, alice gets %v", err)
	}
	bob.must("run", "ok")
}

func TestAClusterKeepsItsQuotasThroughAFailoverAndStillVerifies(t *testing.T) {
	const megabyte = 1 << 20
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n", "justfile": recipes("say:\n@echo kept", "flood:\n@head -c 400000 /dev/zero")})
	c := w.trio()
	for _, n := range c.nodes {
		n.setDaemonConfig("snapshot_quota = '4MiB'\noutput_budget = '1MiB'")
	}
	bringUp(c.nodes...)
	alice, bob := c.member("alice", "agent"), c.member("bob", "reviewer")
	c.worker("one")
	bob.trust()
	bob.prints("kept\n", "say")
	for seed := range 4 {
		w.write(files{"data": noise(seed, megabyte)})
		alice.must("run", "flood")
	}
	alice.must("push")
	eventually(t, "the output is within its budget", func() bool { return bob.status().OutputBytes <= megabyte })
	contains(t, bob.must("audit", "verify"), "node ash: intact", "node birch: intact", "node cedar: intact", "0 missing")

	before := bob.stored("alice")
	leader, followers := c.roles(bob.world)
	leader.server.stop(syscall.SIGKILL)
	if after := bob.stored("alice"); after != before || before < megabyte || before > 4*megabyte {
		t.Errorf("alice had %d bytes, and under the next leader %d", before, after)
	}
	alice.must("snapshots", "prune")
	kept := bob.stored("alice")
	alice.must("snapshots", "prune", "--pushed")
	if left := bob.stored("alice"); kept < megabyte || left > megabyte/10 {
		t.Errorf("a prune left %d bytes, and one of what was pushed %d", kept, left)
	}
	alice.url = followers[0].url // An agent over HTTP takes one.
	alice.httpAgent().refused(wire.NotFound, "run_task", args{"task": "say"})
	alice.must("push")
	alice.httpAgent().wantStdout("kept\n", "run_task", args{"task": "say"})
}
