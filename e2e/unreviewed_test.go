package e2e

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// shows runs a shell command that must succeed and print want.
func (w *world) shows(command, want string) outcome {
	w.t.Helper()
	got := w.sh(command)
	if got.code != 0 || got.stdout != want {
		w.t.Errorf("%s: got %+v, want %q", command, got, want)
	}
	return got
}

func TestOnlyTasksThatReachFurtherWaitForAReview(t *testing.T) {
	w := execWorld(t, "[tasks.deploy]\nenv = ['KEY']\n[tasks.key]\nrun = ['printenv', 'KEY']\nenv = ['KEY']\n", files{
		"justfile":  recipes("hello:\n@echo hello", "deploy:\n@echo $KEY"),
		"mise.toml": "[tasks.greet]\nrun = 'echo hi'\n",
	}).with("KEY=value")
	w.must("run", "hello")
	if w.history()[0].Unreviewed {
		t.Error("a trusted task is called unreviewed")
	}
	w.shows("sed -i 's/echo hello/echo edited/' justfile; sed -i 's/echo hi/echo {{1+1}}/' mise.toml", "")
	if got := w.must("run", "hello") + w.must("run", "greet"); got != "edited\n2\n" || !w.history()[0].Unreviewed {
		t.Errorf("got %q and %+v", got, w.history()[0])
	}
	w.fails("deploy waits for a review", "run", "deploy")
	w.fails("an install waits for a review", "install", "jq")
	if got := w.must("run", "key"); got != "value\n" || w.history()[0].Unreviewed {
		t.Errorf("the unedited command task gave %q and %+v", got, w.history()[0])
	}
	listing := w.cli("list")
	contains(t, listing.stdout+listing.stderr, "edits to justfile, mise.toml wait for a review", "(waits for a review)")

	// What was trusted outlives the daemon.
	w.must("stop")
	w.must("run", "hello")
	w.trust()
	w.must("run", "deploy")
	w.must("untrust")
	w.fails("closed", "exec", "-c", "true")
}

func TestAnEditToThePolicyGivesWhatBothVersionsAllow(t *testing.T) {
	w := newWorld(t, files{"../shared/out/keep": "", "../secret/key": "hidden", "justfile": recipes("hello:\n@echo ${A-}${B-}")}).with("A=a", "B=b")
	shared := w.path("../shared")
	w.write(files{"runclerk.toml": fmt.Sprintf("[defaults]\nenv = ['A']\n[exec]\nwrite = [%q]\n", shared)})
	w.trust()
	w.shows("ln -s ../secret ../shared/link", "")

	w.write(files{"runclerk.toml": fmt.Sprintf("[defaults]\nenv = ['A', 'B']\n[exec]\nwrite = ['%s/out', '%[1]s/link']\n", shared)})
	got := w.shows("echo $A$B; touch ../shared/out/new; cat ../secret/key ../shared/link/key 2>/dev/null; touch ../shared/other 2>/dev/null; true", "a\n")
	contains(t, got.stderr, "waits for a review", "env B", "runclerk trust")
	if !w.exists("../shared/out/new") || w.exists("../shared/other") {
		t.Error("the command should write the narrower folder alone")
	}
	if got := w.cli("run", "hello"); got.stdout != "a\n" || !strings.Contains(got.stderr, "env B") || w.history()[0].Unreviewed {
		t.Errorf("got %+v and %+v", got, w.history()[0])
	}
	contains(t, w.agent().call("exec", args{"command": "true"}).text, "env B")

	w.write(files{"runclerk.toml": "[exec\n"})
	contains(t, w.shows("echo $A", "\n").stderr, "no grants", "runclerk.toml, line 1")
	w.write(files{"runclerk.toml": ""})
	w.fails("no longer has [exec]", "exec", "-c", "true")
	w.must("run", "hello")
}

func TestAnEditOpensNothingThatAWiderPathKeptClosed(t *testing.T) {
	w := execWorld(t, "write = ['..']\n", files{".vscode/keep": "", "justfile": "unmarked:\n\t@true\n"})
	w.write(files{"runclerk.toml": "[exec]\nwrite = ['../project/.vscode', '../project/.git/hooks']\n"})
	w.shows("touch .vscode/new .git/hooks/new 2>/dev/null; find . -name new", "")
	w.write(files{".task-mcp.env": "TASK_MCP_MODE=all\n"})
	w.fails("no task named", "run", "unmarked")
}

func TestAnEditShowsNoFileFromOutside(t *testing.T) {
	w := execWorld(t, "", files{
		"../common.just": "shared := 'known'\n", "../private.just": "secret := 'hunter2'\n",
		"justfile": "import '../common.just'\n" + recipes("hello:\n@echo {{shared}}"),
	})
	w.shows("just hello; echo >> justfile", "known\n")
	w.must("run", "hello")
	w.shows(`printf "import '../private.just'\n" >> justfile`, "")
	w.fails("outside the project", "run", "hello")
	w.shows("cat ../private.just 2>/dev/null; true", "")
}

func TestACommandBelongsToTheNearestPolicy(t *testing.T) {
	w := execWorld(t, "", files{"mise.toml": "[tasks.greet]\nrun = 'echo hi'\n", ".gitignore": "build\ntrees\n"})
	w.shows(`mkdir -p sub build; printf 'new:\n\t@echo new\n' > sub/justfile; printf '[tasks.own]\nrun = "echo own"' > sub/mise.toml; git init -q build/clone`, "")
	w.in("sub").shows("just new; mise run own; mise run greet", "new\nown\nhi\n")
	w.in("build/clone").shows("touch ../../made", "")
	if got := w.history()[0].Dir; got != w.dir {
		t.Errorf("it ran in %s", got)
	}

	w.write(files{"justfile": "import 'half", "mise.toml": "[tasks", ".task-mcp.env": "'"})
	w.shows("for name in runclerk.toml sub/runclerk.toml build/runclerk.toml .task-mcp.env sub/.task-mcp.env; do "+
		"(echo >> $name || ln -s x $name || mv made $name) 2>/dev/null && echo $name; done; rm justfile mise.toml", "")
	check(t, os.Remove(w.path(".task-mcp.env")))

	w.git("worktree", "add", "-q", "trees/one")
	w.in("trees/one").shows("touch here", "")
	if got := w.history()[0].Dir; got != w.path("trees/one") {
		t.Errorf("it ran in %s", got)
	}
	check(t, os.Remove(w.path("trees/one/runclerk.toml")))
	w.in("trees/one").fails("commit", "exec", "-c", "true")
}

func TestACommandCannotAddTheConfigOfALaterTask(t *testing.T) {
	for _, project := range []string{".", "inner"} {
		t.Run(project, func(t *testing.T) {
			w := execWorld(t, "", files{project + "/sub/keep": "", project + "/justfile": "import? 'sub/more.just'\n" +
				recipes("held:\n@touch started; until [ -e released ]; do sleep 0.05; done")})
			w.in(project).trust()
			cmd, out := w.startCommand("echo; cd " + project + "; until [ -e started ]; do sleep 0.05; done; touch draft; " +
				"touch sub/more.just || mv draft sub/more.just || echo refused; touch sub/other released; " +
				"until [ -e ended ]; do sleep 0.05; done; touch sub/more.just && echo added")
			w.in(project).must("run", "held")
			w.write(files{project + "/ended": ""})
			got, err := io.ReadAll(out)
			check(t, cmp.Or(err, cmd.Wait()))
			if string(got) != "refused\nadded\n" || !w.exists(project+"/sub/other") {
				t.Errorf("the command said %q", got)
			}
		})
	}
}

func TestACommandCannotEditTheDotenvOfAnEarlierTask(t *testing.T) {
	w := execWorld(t, "", files{".env": "A=1\n", "justfile": "set dotenv-load\n" + recipes(heldRecipe)})
	id := w.detach("held")
	w.awaitPrinted(id, "before")
	const edit = "echo BASH_ENV=x >> .env && echo edited; true"
	w.shows(edit, "")
	w.release()
	w.await(id, events.Succeeded)
	w.shows(edit, "edited\n")
}

func TestLastFindsACommandFromAFolderWithItsOwnTasks(t *testing.T) {
	agent := execWorld(t, "", files{"sub/justfile": ""}).in("sub").agent()
	agent.call("exec", args{"command": "echo $((6*7))th"})
	contains(t, agent.call("logs", args{"task_id": "last"}).text, "42th")
}

func TestTeamGoesOnAfterAnEdit(t *testing.T) {
	const policy = "project = 'shop'\n[exec]\n"
	c := newCrew(t, files{"runclerk.toml": policy, "justfile": recipes("hello:\n@echo hello"), "sub/justfile": ""})
	c.worker("one")
	c.bob.trust()
	c.alice.in("sub").shows("sed -i 's/echo hello/echo edited/' ../justfile; touch runclerk.toml", "")
	if c.exists("sub/runclerk.toml") {
		t.Error("a command made a runclerk.toml")
	}
	c.write(files{"runclerk.toml": policy + "env = ['A']\n"})
	c.alice.prints("edited\n", "hello")
	contains(t, c.alice.with("A=a").shows("echo $A", "\n").stderr, "env A", "runclerk trust --project shop")
}
