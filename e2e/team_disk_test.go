package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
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
			"fill-checkout:\n@head -c 16000000 /dev/zero > built; sleep 60", "fill-home:\n@head -c 16000000 /dev/zero > ~/cache; sleep 60"),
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
