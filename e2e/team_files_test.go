package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// shellRecipe runs the script that the caller has in do.sh, which needs no new trust.
const shellRecipe = "do:\n@sh -e do.sh"

func (m member) does(script string) outcome {
	m.t.Helper()
	m.write(files{"do.sh": script})
	got := m.cli("run", "do")
	if got.code != 0 {
		m.t.Fatalf("%s: %+v", script, got)
	}
	return got
}

func (m member) sees(script, want string) {
	m.t.Helper()
	if got := m.does(script).stdout; got != want {
		m.t.Errorf("%s printed %q, and should print %q", script, got, want)
	}
}

func TestTeamSendsTheWorkingTree(t *testing.T) {
	c := newCrew(t, files{
		"justfile": recipes(shellRecipe), "runclerk.toml": "project = 'shop'\ninclude = ['.env']\n", ".gitignore": ".env*\nbuild/\n*.o\n",
		".env": "sent\n", ".env.local": "kept\n", "tool": "#!/bin/sh\necho tool\n", "gone": "", "a b/é.txt": "accents\n", "large": strings.Repeat("0123456789", 300_000),
		"../library/lib.txt": "library\n", "a b/.env": "", "../.tool-versions": "",
	})
	c.in("../library").commit()
	check(t, os.Symlink("a b/é.txt", c.path("link")))
	c.commit()
	c.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", c.path("../library"), "vendor/library")
	c.write(files{"new.txt": "untracked\n", "vendor/library/lib.txt": "edited library\n", "build/huge": ""})
	check(t, os.Remove(c.path("gone")))
	check(t, os.Truncate(c.path("build/huge"), 1<<40))
	c.worker("one")
	c.bob.trust()

	c.alice.sees("./tool; readlink link; cat link new.txt .env vendor/library/lib.txt; wc -c < large; ls -d gone build .env.local .git vendor/library/.git 2>/dev/null || pwd",
		"tool\na b/é.txt\naccents\nuntracked\nsent\nedited library\n3000000\n/workspace/shop\n")
	c.alice.sees("echo $RUNCLERK_GIT_COMMIT $RUNCLERK_GIT_DIRTY", c.git("rev-parse", "HEAD")+" true\n")
	contains(t, c.alice.does("true").stderr, "would send them: .env.local, a b/.env\n", "above the project, so they were not sent: ../.tool-versions")
	contains(t, c.alice.agent().must("run_task", args{"task": "do"}).text, "include in runclerk.toml", ".env.local")

	before := c.alice.status().SnapshotBytes
	c.alice.does("mkdir -p build objects; echo warm > build/product; touch objects/a.o")
	if sent := c.alice.status().SnapshotBytes - before; sent > 5000 {
		t.Errorf("an edit of one small file stored %d bytes", sent)
	}
	c.alice.sees("cat build/product", "warm\n")
	c.bob.sees("ls build/product 2>/dev/null || echo apart", "apart\n")
	// This folder is in no snapshot, and yet is not ignored.
	c.alice.does("echo found > objects/list.txt")
	if c.read("objects/list.txt") != "found\n" || c.exists("build/product") || c.exists("objects/a.o") {
		t.Error("what came back is not what git would track")
	}

	c.write(files{"data/dump.bin": ""})
	check(t, os.Truncate(c.path("data/dump.bin"), 3<<30))
	c.alice.fails("the largest are data/dump.bin (3.0 GiB), large", "run", "do")
}

func TestTeamBringsBackWhatATaskChanged(t *testing.T) {
	c := newCrew(t, files{
		"justfile": recipes(shellRecipe), ".gitignore": "mise.local.toml\n", "formatted": "ugly\n", "contested": "old\n", "stale/file": "", "plain": "",
	})
	c.commit()
	gates := c.in("../gates")
	gates.write(files{"keep": ""})
	c.write(files{"runclerk.toml": "project = 'shop'\n[defaults]\nread = ['" + gates.dir + "']\n"})
	c.worker("one", "--allow", "paths")
	c.bob.trust()
	gitConfig := c.read(".git/config")

	c.write(files{"do.sh": "until [ -e " + gates.dir + "/open ]; do sleep 0.1; done\n" +
		"echo pretty > formatted; echo theirs > contested; echo theirs > both; rm -r stale; chmod +x plain; mkdir gen; echo new > gen/code; ln -s gen/code link"})
	id := c.alice.detach("do")
	c.write(files{"contested": "mine\n", "both": "mine\n"})
	gates.write(files{"open": ""})
	c.bob.must("logs", "-f", id)
	if c.read("formatted") != "ugly\n" {
		t.Error("the changes came back to someone who did not ask")
	}
	contains(t, c.alice.agent().must("wait", args{"task_id": id}).text, "brought back", "formatted", "left as they are: both, contested")
	info, err := os.Stat(c.path("plain"))
	check(t, err)
	if got := c.read("formatted") + c.read("contested") + c.read("both") + c.read("link"); got != "pretty\nmine\nmine\nnew\n" || c.exists("stale") || info.Mode()&0o100 == 0 {
		t.Errorf("the files hold %q, and plain is %s", got, info.Mode())
	}
	c.alice.sees("cat contested both", "mine\nmine\n")

	justfile := c.read("justfile")
	got := c.alice.does("echo 'x:' >> justfile || true; mkdir -p .git/hooks; echo x > .git/config; touch .git/hooks/pre-commit; echo '[env]' > mise.toml; echo ok > honest")
	contains(t, got.stderr, "config are not brought back: mise.toml")
	if c.read("justfile") != justfile || c.read(".git/config") != gitConfig || c.exists(".git/hooks/pre-commit") || c.exists("mise.toml") || !c.exists("honest") {
		t.Error("config or .git changed, or the rest did not")
	}
	contains(t, c.alice.does("echo '[env]' > mise.local.toml").stderr, "mise.local.toml")
	c.alice.sees("echo still trusted", "still trusted\n")

	// The names of so much new config do not fit in a result, and then not in a report.
	const tasks = `d=mise-tasks; for i in $(seq 12); do d=$d/$(printf %0250d 0); done; mkdir -p $d; cd $d; for i in $(seq COUNT); do echo '#!/bin/sh' > $i; done; chmod +x *`
	for count, want := range map[string]string{"3": "config are not brought back", "1450": "no changed file is brought back"} {
		c.write(files{"do.sh": strings.Replace(tasks, "COUNT", count, 1)})
		got := c.alice.cli("run", "do")
		if !strings.Contains(got.stderr, want) || len(got.stderr) > 1000 || c.exists("mise-tasks") || (got.code == 0) != (count == "3") {
			t.Errorf("with %s new tasks, it exited with %d and said %.2000s", count, got.code, got.stderr)
		}
	}

	// The worker has a folder where the caller has since put a symlink.
	c.write(files{"do.sh": "echo x > gen/config"})
	id = c.alice.detach("do")
	check(t, os.RemoveAll(c.path("gen")))
	check(t, os.Symlink(".git", c.path("gen")))
	contains(t, c.alice.cli("logs", "-f", id).stderr, "left as they are: gen/config")
	if c.read(".git/config") != gitConfig {
		t.Error("a change went through a symlink")
	}
}

func TestTeamShowsNoFileOfAServerOrAWorker(t *testing.T) {
	const private = "private_text_of_the_host"
	c := newCrew(t, files{"../host/private.just": recipes(private + ":\n@true"), "../host/private.toml": "[" + private + "]\nrun = 'true'\n", "../host/private.env": "A=" + private + "\n"})
	host := c.path("../host")
	c.worker("one")
	for name, project := range map[string]struct{ files, links files }{
		"import":   {files: files{"justfile": "import '" + host + "/private.just'\n"}},
		"climb":    {files: files{"justfile": "import '" + strings.Repeat("../", 12) + host + "/private.just'\n"}},
		"module":   {files: files{"justfile": "mod m '" + host + "/private.just'\n"}},
		"link":     {links: files{"justfile": host + "/private.just"}},
		"folder":   {files{"justfile": "import 'out/private.just'\n"}, files{"out": host}},
		"policy":   {files{"justfile": ""}, files{"runclerk.toml": "../../../../../host/private.toml"}}, // It leads there only from a checkout.
		"includes": {files: files{"mise.toml": "[task_config]\nincludes = ['" + host + "/private.toml']\n"}},
		"dotenv":   {files: files{"mise.toml": "[env]\n_.file = '" + host + "/private.env'\n[tasks.do]\nrun = 'echo $A'\n"}},
		"task":     {files{"justfile": recipes("do:\n@cat out/private.env " + c.data + "/token")}, files{"out": host}},
	} {
		bob := c.bob.in("../" + name)
		check(t, os.Mkdir(bob.dir, 0o755))
		bob.write(project.files)
		for link, target := range project.links {
			check(t, os.Symlink(target, bob.path(link)))
		}
		for _, command := range [][]string{{"trust", "--yes"}, {"list"}, {"run", "do"}} {
			if got := bob.cli(command...); strings.Contains(got.stdout+got.stderr, private) || strings.Contains(got.stderr, "cannot reach") {
				t.Errorf("%s, %s: %+v", name, command[0], got)
			}
		}
	}
	if h := c.bob.history("--project", "task"); len(h) != 1 || h[0].Status != events.Failed {
		t.Errorf("the task that reads the host's files is %+v", h)
	}
}

func TestTeamKeepsSnapshotsOnlyWhileTheyAreNeeded(t *testing.T) {
	c := newCrew(t, files{
		"justfile": recipes("show:\n@cat note", "later:\n@cat note"), "runclerk.toml": "project = 'shop'\n[tasks.later]\napproval = true\n", "note": "trusted\n",
	}, "snapshot_retention = '4s'")
	c.worker("one")
	c.bob.trust()
	c.write(files{"note": "pushed\n"})
	c.alice.must("push")
	c.write(files{"note": "waiting\n"})
	waiting := c.alice.detach("later")
	c.write(files{"note": "passing\n"})
	c.alice.prints("passing\n", "show")
	passing, alice := c.alice.show("last"), c.alice.direct()
	root, err := wire.ParseDigest(passing.Snapshot)
	check(t, err)
	eventually(t, "the snapshot is collected", func() bool {
		_, err := alice.Blobs("shop").Fetch(t.Context(), []wire.Digest{root})
		return wire.Is(err, wire.NotFound)
	})
	c.alice.fails("no longer has those files", "rerun", passing.ID)
	contains(t, c.bob.must("approve", "--yes", waiting), "every file is new", "+waiting")
	contains(t, c.alice.must("logs", "-f", waiting), "waiting\n")
	c.alice.httpAgent().wantStdout("pushed\n", "run_task", args{"task": "show"})
	c.alice.prints("passing\n", "show")
}
