package e2e

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

const nobodyWasShown = "There is no earlier approval whose code a person was shown"

// inPlace starts the warning for a task that runs in the user's own folder.
const inPlace = "WARNING: it runs in the folder itself"

// lacksWarnings allows only the warning that every review of a task without secrets has on a laptop.
func lacksWarnings(t *testing.T, shown string) {
	t.Helper()
	lacks(t, strings.Replace(shown, inPlace, "", 1), "WARNING")
}

func deployProject() files {
	return files{
		"runclerk.toml": "project = 'shop'\n[tasks.deploy]\napproval = true\n",
		"justfile":      recipes("deploy:\n@sh deploy.sh"), "deploy.sh": "echo first\n", "other.txt": "untouched\n",
	}
}

// review returns what a person reads of a request, and decides nothing.
func (w *world) review(id string) string {
	w.t.Helper()
	return w.fails("nobody answered", "approve", id).stdout
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.3000s", part, text)
		}
	}
}

// onALaptopAndATeam runs a test with someone who asks and someone who reviews, in a trusted project.
func onALaptopAndATeam(t *testing.T, project files, test func(t *testing.T, asker, reviewer *world)) {
	t.Run("laptop", func(t *testing.T) {
		w := trustedWorld(t, project)
		test(t, w, w)
	})
	t.Run("team", func(t *testing.T) {
		c := newCrew(t, project)
		c.worker("one")
		c.bob.trust()
		test(t, c.alice.world, c.bob.world)
	})
}

func TestATaskWithSecretsHasNoWarningOfIgnoredFiles(t *testing.T) {
	project := deployProject()
	project["runclerk.toml"] += "secrets = ['KEY']\n"
	w := trustedWorld(t, project)
	w.storeSecret("KEY", "a long enough value")
	first := w.detach("deploy")
	w.must("approve", "--yes", first)
	w.await(first, events.Succeeded)
	shown := w.review(w.detach("deploy"))
	contains(t, shown, "No file has changed since")
	lacks(t, shown, "WARNING")
}

func TestOnlyAnApprovalMakesTheBaseOfTheNext(t *testing.T) {
	onALaptopAndATeam(t, deployProject(), func(t *testing.T, asker, reviewer *world) {
		first := asker.detach("deploy")
		contains(t, reviewer.must("approve", "--yes", first), nobodyWasShown, "+echo first", "+untouched")
		asker.await(first, events.Succeeded)
		if shown := reviewer.review(asker.detach("deploy")); asker == reviewer { // On a laptop it runs in place.
			contains(t, shown, "The others are unchanged since", first, inPlace, "files that git ignores, and edits made after it starts")
			lacks(t, shown, "No file has changed")
		} else {
			contains(t, shown, "No file has changed since", first)
			lacks(t, shown, "WARNING")
		}

		// Neither trust nor a rejection says that a person has read this edit.
		asker.write(files{"deploy.sh": "echo evil\n", "justfile": asker.read("justfile") + "# a comment\n"})
		lacks(t, reviewer.must("trust", "--yes"), "evil")
		reviewer.must("reject", asker.detach("deploy"))
		id := asker.detach("deploy")
		asker.write(files{"deploy.sh": "echo after asking\n"})
		shown := reviewer.review(id)
		contains(t, shown, "2 files changed since", "approved execution "+first, "-echo first", "+echo evil")
		lacks(t, shown, "untouched", "after asking")

		reviewer.must("untrust")
		reviewer.trust()
		contains(t, reviewer.review(asker.detach("deploy")), nobodyWasShown, "+untouched")
	})
}

func TestTheBaseOutlivesRestartsAndRetention(t *testing.T) {
	w := newWorld(t, deployProject())
	w.configureDaemon("snapshot_retention = '300ms'\n")
	w.trust()
	first := w.detach("deploy")
	w.must("approve", "--yes", first)
	w.await(first, events.Succeeded)
	w.write(files{"deploy.sh": "echo second\n"})
	waiting := w.detach("deploy")
	w.must("stop")
	check(t, os.Remove(w.data+"/history.db"))

	before := w.status().SnapshotBytes
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	w.write(files{"passing": string(noise)})
	w.must("reject", w.detach("deploy"))
	eventually(t, "the rejected tree is collected", func() bool { return w.status().SnapshotBytes < before+100_000 })
	contains(t, w.review(waiting), "approved execution "+first, "-echo first", "+echo second")
}

func TestALaptopReviewsTheFilesThatTheApprovalCovers(t *testing.T) {
	w := newWorld(t, deployProject())
	w.write(files{
		"runclerk.toml": "include = ['wanted']\n" + w.read("runclerk.toml"), ".gitignore": "wanted\nbuilt\n", "wanted": "included\n", "built": "a product\n",
	})
	w.commit()
	w.trust()
	w.write(files{"new": "untracked\n"})
	check(t, os.Symlink("/etc/passwd", w.path("link")))
	shown := w.review(w.detach("deploy"))
	contains(t, shown, "+included", "+untracked", "link (added; symbolic link)", "+/etc/passwd", "files that git ignores")
	lacks(t, shown, "a product", "root:")
}

// storesInSnapshots reports whether the project's snapshots, and so a backup, have a file with some content.
func (w *world) storesInSnapshots(content string) bool {
	w.t.Helper()
	c := client.New(client.Local{Dir: datadir.Dir(w.data)}, func(string) (string, bool) { return "", false })
	defer c.Close()
	_, err := c.Blobs(w.show("last").Project).Fetch(w.t.Context(), []wire.Digest{tree.SumBlob([]byte(content))})
	if !wire.Is(err, wire.NotFound) {
		check(w.t, err)
	}
	return err == nil
}

func TestALaptopNeitherStoresNorPrintsItsOwnSettings(t *testing.T) {
	w := newWorld(t, deployProject())
	private := files{"settings": "PASSWORD=loaded-by-just\n", "app/.env.local": "PASSWORD=loaded-by-the-app\n"}
	w.write(private)
	w.write(files{
		"runclerk.toml": "include = ['app']\n" + w.read("runclerk.toml"), "justfile": "set dotenv-filename := 'settings'\n" + w.read("justfile"),
		".gitignore": "settings\napp\n", ".env.example": "PASSWORD=tracked\n",
	})
	w.commit()
	w.trust()
	id := w.detach("deploy")
	shown := w.must("approve", "--yes", "--all", id)
	contains(t, shown, "settings (added; 24 B; NOT SHOWN: it may hold credentials)", "but are not shown: app/.env.local, settings", "+PASSWORD=tracked")
	lacks(t, shown, "loaded-by")
	w.await(id, events.Succeeded)
	for name, content := range private {
		if w.storesInSnapshots(content) || !w.storesInSnapshots("PASSWORD=tracked\n") {
			t.Errorf("%s is stored, or the tracked file is not", name)
		}
	}

	shown = w.review(w.detach("deploy"))
	contains(t, shown, "The others are unchanged", "settings (unchanged;")
	lacksWarnings(t, shown)

	w.write(files{"settings": "NODE_OPTIONS=evil\n"})
	check(t, os.Remove(w.path("app/.env.local")))
	id = w.detach("deploy")
	contains(t, w.review(id), "2 files changed since", "settings (edited;", "app/.env.local (removed", "but are not shown: settings.")
	contains(t, w.must("approve", id, "--file", "settings"), "+NODE_OPTIONS=evil")
	w.write(files{"settings": "NODE_OPTIONS=fine\n"})
	w.fails("no longer as it was", "approve", id, "--file", "settings")
}

func TestATreeTooLargeToStoreCanStillBeApproved(t *testing.T) {
	w := trustedWorld(t, deployProject())
	w.write(files{"data": "small at first\n"})
	id := w.detach("deploy")
	w.must("approve", "--yes", id)
	w.await(id, events.Succeeded)
	w.write(files{"deploy.sh": "echo second\n"})
	check(t, os.Truncate(w.path("data"), tree.MaxBytes+1))
	shown := w.review(w.detach("deploy"))
	contains(t, shown, "2 files changed", "+echo second", "2.0 GiB; NOT SHOWN: the tree is too large to store", "but are not shown: data")
	lacks(t, shown, "removed")

	check(t, os.Remove(w.path("data")))
	w.write(files{strings.Repeat("d/", tree.MaxDepth+2) + "deep": ""})
	id = w.detach("deploy")
	contains(t, w.must("approve", "--yes", id), "WARNING: none of the code is shown", "100 levels")
	w.await(id, events.Succeeded)
	check(t, os.RemoveAll(w.path("d")))
	contains(t, w.review(w.detach("deploy")), "+echo second")
}

func TestApprovingAnInstallShowsNoCodeAndMakesNoBase(t *testing.T) {
	project := deployProject()
	project["mise.toml"] = "[settings]\noffline = true\n"
	onALaptopAndATeam(t, project, func(t *testing.T, asker, reviewer *world) {
		id := strings.TrimSpace(asker.must("install", "--detach", "http:unconfigured@1.0.0"))
		shown := reviewer.must("approve", "--yes", id)
		contains(t, shown, "install http:unconfigured@1.0.0", "neither configured")
		lacks(t, shown, "deploy.sh")
		lacksWarnings(t, shown)
		contains(t, reviewer.review(asker.detach("deploy")), nobodyWasShown, "+echo first")
	})
}

func TestAnApprovalIsTheBaseOnlyWithItsReview(t *testing.T) {
	c := newCrew(t, deployProject())
	c.worker("one")
	c.bob.trust()
	bob := c.bob.direct()
	approve := func(approval wire.Approve) {
		t.Helper()
		_, err := client.Call(t.Context(), bob, wire.OpApprove, approval)
		check(t, err)
		c.bob.reaches(approval.ID, events.Succeeded)
	}
	approve(wire.Approve{ID: c.alice.detach("deploy")}) // This leaves the events that earlier versions did.
	first := c.alice.detach("deploy")
	c.write(files{"deploy.sh": "echo second\n"})
	second := c.alice.detach("deploy")
	contains(t, c.bob.must("approve", "--yes", first), nobodyWasShown)

	// The second was reviewed with no base, and the first has become one since.
	if _, err := client.Call(t.Context(), bob, wire.OpReadRun, wire.ReadRun{ID: second}); !wire.Is(err, wire.Conflict) {
		t.Errorf("reading on after the base moved: %v", err)
	}
	approve(wire.Approve{ID: second, Shown: &wire.Shown{}})
	contains(t, c.bob.review(c.alice.detach("deploy")), "approved execution "+first, "+echo second")
}

func TestWhatAReviewLeavesOutStaysUnreadUntilItIsRead(t *testing.T) {
	onALaptopAndATeam(t, deployProject(), func(t *testing.T, asker, reviewer *world) {
		asker.write(files{
			"deploy.sh": "# \x00\necho evil\n", "blob": strings.Repeat("\x01", 500) + "hidden in a blob",
			"large.sh": strings.Repeat("# some padding, line after line\n", 40_000) + "hidden at the end\n",
		})
		id := asker.detach("deploy")
		contains(t, reviewer.must("approve", id, "--file", "large.sh"), "+hidden at the end")
		reviewer.fails("not among the files", "approve", id, "--file", "absent")
		shown := reviewer.must("approve", "--yes", id)
		contains(t, shown, `+# \x00`, "+echo evil", "written as escapes", "WARNING: this review does not show the content of 2 changed files", "blob, large.sh", "--all")
		lacks(t, shown, "hidden")

		id = asker.detach("deploy")
		shown = reviewer.review(id)
		contains(t, shown, "WARNING: the last review left out 2 files")
		lacks(t, shown, "No file has changed", "The others are unchanged", "evil")
		contains(t, reviewer.must("approve", "--yes", "--all", id), "hidden in a blob", "+hidden at the end")
		shown = reviewer.review(asker.detach("deploy"))
		lacks(t, shown, "changed files", "unread")
		lacksWarnings(t, shown)
	})
}

// askingProject has a task that is given something of every kind, and whose dependency asks a question.
func askingProject() files {
	return files{
		"justfile": recipes("migrate name: drop\n@echo migrating {{name}}") + "\n# Drop it all\n[confirm(\"This drops the database. Sure?\")]\ndrop:\n    @echo dropping\n",
		"mise.toml": "[tasks.wipe]\ndescription = 'Wipe the cache'\nconfirm = 'Really wipe?'\nrun = 'echo wiping'\n" +
			"[tasks.clean]\ndepends = ['wipe']\nrun = 'echo cleaning'\n",
		"runclerk.toml": "project = 'shop'\n[tasks.migrate]\nenv = ['TARGET', 'API_TOKEN', 'DATABASE_URL']\nnetwork = ['db.example.com']\n",
	}
}

var longSQL = strings.Repeat("SELECT 1; ", 300) + "DROP TABLE users;"

// askToMigrate returns a request of askingProject, and what its review must say above the code.
func askToMigrate(asker *world) (id string, want []string) {
	agent := asker.with("TARGET=production", "API_TOKEN=the-callers-own", "DATABASE_URL=postgres://app:the-callers-own@main-db/shop").agent()
	id = agent.must("run", args{"task_name": "migrate", "args": args{"name": "users"}, "content": args{"sql": longSQL}}).ID
	return id, []string{
		"migrate users", longSQL, "TARGET", "production", "which are not shown: API_TOKEN, DATABASE_URL", "a URL of postgres://main-db", "network db.example.com",
		"@echo migrating {{name}}", "Drop it all", "@echo dropping", "drop asks: This drops the database. Sure?",
	}
}

func TestAReviewShowsAllThatIsAsked(t *testing.T) {
	onALaptopAndATeam(t, askingProject(), func(t *testing.T, asker, reviewer *world) {
		first := asker.detach("clean")
		reviewer.must("approve", "--yes", first) // After this the reviews have no code, which would quote the recipes too.
		contains(t, reviewer.review(asker.detach("clean")), "wipe asks: Really wipe?", "Wipe the cache", "echo wiping", "echo cleaning")

		id, want := askToMigrate(asker)
		shown := reviewer.review(id)
		contains(t, shown, want...)
		lacks(t, shown, "the-callers-own")
		contains(t, reviewer.must("show", id), longSQL)
	})
}

func TestTrustShowsConfigWholeOrWarns(t *testing.T) {
	script := "#!/bin/sh\n" + strings.Repeat("# some padding, line after line\n", 10_000) + "echo hidden\n"
	w := newWorld(t, files{"mise.toml": "[tasks.a]\nrun = 'echo a' # \u202e\n", "mise-tasks/large": script})
	check(t, os.Chmod(w.path("mise-tasks/large"), 0o755))
	contains(t, w.must("trust", "--file", "mise-tasks/large"), "+echo hidden")
	contains(t, w.must("trust", "--yes"), `+run = 'echo a' # \u202e`, "written as escapes", "does not show the content of 1 changed file")

	w.write(files{"mise.toml": "[tasks.a]\nrun = 'echo b'\n"})
	contains(t, w.fails("nobody answered", "trust").stdout, "+run = 'echo b'", "the last review left out 1 file")
	contains(t, w.must("trust", "--yes", "--all"), "+echo hidden")
	w.write(files{"mise.toml": "[tasks.a]\nrun = 'echo c'\n"})
	lacks(t, w.must("trust", "--yes"), "WARNING", "mise-tasks/large")
}

func TestConsoleShowsTheSameReview(t *testing.T) {
	w := newWorld(t, askingProject())
	w.write(files{"justfile": w.read("justfile") + strings.Repeat("# some padding, line after line\n", 10_000) + "# hidden in config\n"})
	w.fails("not trusted", "run", "clean")
	b := newBrowser(t)
	b.open(w.console())
	b.submit("#nav [href$=review]")
	b.submit("#configs a")
	b.shows("main", "does not show the content of 1 changed file")
	b.submit("#rest-link")
	b.shows(".diff", "+# hidden in config")
	b.submit("#trust")
	b.shows(".status", "trusted")

	w.write(files{"a-blob": strings.Repeat("\x01", 500) + "hidden in a blob", "nul.sh": "# \x00\necho evil\n", "more.txt": strings.Repeat("m", 300<<10) + "hidden at the end"})
	id, want := askToMigrate(w)
	b.submit("#nav [href$=review]")
	b.submit("#approvals a")
	contains(t, b.text("#notes"), append(want, nobodyWasShown, `+# \x00`, "written as escapes", "does not show the content of 3 changed files")...)
	b.submit(".omitted a")
	b.shows(".diff", "hidden in a blob")
	b.open(b.eval(`location.href.replace(/path=[^&]*/, "file=3")`)) // No link leads past the pages to the buttons.
	b.submit("#rest-link")
	b.until("!" + element("#approve"))
	b.submit("#next")
	b.shows(".diff", "hidden at the end")
	b.submit("#approve")
	b.shows("#heading", "succeeded")
	shown := w.review(w.detach("clean"))
	contains(t, shown, "The others are unchanged since", id)
	lacks(t, shown, "NOT SHOWN")
}

func TestAReviewInABrowserStaysAsItIsRead(t *testing.T) {
	w := trustedWorld(t, deployProject())
	first := w.detach("deploy")
	w.write(files{"deploy.sh": "א < ב\n"})
	w.detach("deploy")
	b := newBrowser(t)
	b.open(w.console())
	b.submit("#nav [href$=review]")
	b.submit("#approvals a")
	b.shows("#notes", nobodyWasShown)
	inOrder := b.eval(`(() => {
		const line = [...document.querySelectorAll(".added")].find((e) => e.innerText.includes("א")).firstChild, range = new Range();
		const left = (i) => (range.setStart(line, i), range.setEnd(line, i + 1), range.getBoundingClientRect().left);
		return left(1) < left(5);
	})()`)
	if inOrder != "true" {
		t.Error("right-to-left letters reorder a line of code")
	}

	w.must("approve", "--yes", first)
	b.eval(`document.dispatchEvent(new Event("visibilitychange"))`) // The page then fetches itself again.
	b.shows("#nav .badge", "1")
	contains(t, b.text("#notes"), nobodyWasShown)
}
