package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// refuses checks that a script leaves the project as it was, and that the result names the path,
// although the task hides the error and succeeds.
func (s scripter) refuses(script, path string) {
	s.t.Helper()
	state := func() string {
		const list = `find . -path ./.git -prune -o ! -name step.sh -printf '%p %y %l ' -type f -printf '%m %s\n' | sort`
		return s.finish(s.program("/bin/sh", "-c", list)).stdout
	}
	before := state()
	r := s.works("(" + script + ") 2>/dev/null || true")
	if after := state(); after != before {
		s.t.Errorf("%s changed the project from\n%s\nto\n%s", script, before, after)
	}
	if len(r.Denials) != 1 || r.Denials[0].Target != s.path(path) || r.Denials[0].Likely {
		s.t.Errorf("%s should have one denial, for %s:\n%s", script, path, r.text)
	}
}

func TestFilesThatTheUsersToolsRunAreProtected(t *testing.T) {
	asEachUser(t, scriptedProject(""), func(t *testing.T, w *world) {
		w.write(files{
			".claude/settings.json": "{}", "ci/hooks/_/pre-commit": "", "ci/hooks/pre-commit": "", "web/.zed/tasks.json": "",
			"shared/mcp.json": "{}", "scripts/push": "", ".envrc": "", "plain": "",
		})
		w.commit()
		w.git("config", "core.hooksPath", "ci/hooks/_")
		check(t, os.Symlink("shared/mcp.json", w.path(".mcp.json")))
		check(t, os.Symlink("../../scripts/push", w.path(".git/hooks/pre-push")))
		check(t, os.Symlink("shared", w.path("way")))
		check(t, os.Symlink("way/opencode", w.path("opencode.json")))
		check(t, os.Symlink("shared", w.path(".config")))
		check(t, os.Link(w.path(".envrc"), w.path("alias")))
		w.own()
		s := w.scripter()
		for script, path := range map[string]string{
			`echo x >> .claude/settings.json`:      ".claude/settings.json",
			`echo x > .claude/settings.local.json`: ".claude/settings.local.json",
			`mkdir -p .vscode`:                     ".vscode",
			`echo x >> ci/hooks/pre-commit`:        "ci/hooks/pre-commit",
			`mv ci old`:                            "ci/hooks",
			`echo x >> .mcp.json`:                  "shared/mcp.json",
			`ln -sf plain .mcp.json`:               ".mcp.json",
			`echo x >> scripts/push`:               "scripts/push",
			`echo x >> alias`:                      "alias",
			`echo x >> web/.zed/tasks.json`:        "web/.zed/tasks.json",
			`git init -q web`:                      "web/.git",
			`echo ref: refs/x > web/HEAD`:          "web/HEAD",
			`ln -s web .github`:                    ".github",
			`git config a.b c`:                     ".git/config.lock",
			`rm justfile`:                          "justfile",
			`rm way`:                               "way",
			`echo x > shared/lefthook.cfg`:         "shared/lefthook.cfg",
		} {
			s.refuses(script, path)
		}
		s.works(`echo x > way/other; echo x >> .config/other`)
		s.denied(`chmod 700 .claude/settings.json`)

		w.git("config", "--unset", "core.hooksPath")
		w.write(files{"../home/.gitconfig": "[core]\nhooksPath = from-home\n"})
		s.refuses(`mkdir from-home`, "from-home")

		check(t, os.Symlink(w.path("."), w.path("../other-way")))
		w.git("config", "core.hooksPath", w.path("../other-way/linked"))
		s.refuses(`mkdir linked`, "linked")

		const script = `mkdir .vscode; echo x > .vscode/tasks.json`
		s.policy("%s", s.try(script).Denials[0].Grant)
		s.works(script)
		s.works(`echo x >> .vscode/tasks.json`)
		s.refuses(`echo x >> .claude/settings.json`, ".claude/settings.json")
	})
}

func TestProtectionLeavesOrdinaryWorkAlone(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{".gitignore": "out/\nweb/\n", "web/page": "", ".vscode/settings.json": "{}"})
	w.git("init", "-q")
	w.git("add", "-f", "web/page")
	w.commit()
	s := w.scripter()
	r := s.works(`mkdir -p node_modules/a/.vscode .github/workflows; touch node_modules/a/.vscode/tasks.json .github/workflows/ci.yml
		git -c safe.directory='*' clone -q . out/dependency; test -e out/dependency/.vscode/settings.json; mv out/dependency out/other; git status`)
	if len(r.Denials) > 0 {
		t.Errorf("got %s", r.text)
	}
	s.refuses(`mv out/other other`, "other/.git")
	s.refuses(`mkdir web/.vscode`, "web/.vscode") // It is ignored, but has a tracked file.
	s.works(`rm -rf out node_modules`)

	s.works(`mkdir -p vendor/a vendor/b; touch vendor/a/.envrc; mv vendor/a vendor/c`)
	s.refuses(`mkdir vendor/c/.git`, "vendor/c/.git")
	s.refuses(`mv vendor/c c`, "c/.envrc")
	w.git("init", "-q", "vendor/b")
	s.refuses(`mkdir vendor/b/.husky`, "vendor/b/.husky")

	w.git("worktree", "add", "-q", ".claude/worktrees/agent")
	inner := scripter{w.in(".claude/worktrees/agent"), s.client, "step"}
	inner.works(`echo x > new; echo x >> web/page`)
	inner.refuses(`echo x > .mcp.json`, ".mcp.json")
}

// waitsForGo is a script that runs until the file "go" exists, after it has made "started".
const waitsForGo = `sleep 600 & sleep 0.1; touch started; until test -e go; do sleep 0.02; done`

func TestUsersOwnSettingsStayWhileATaskRuns(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("wait:\n@" + waitsForGo + "; echo task >> .claude/settings.local.json")})
	id := w.detach("wait")
	eventually(t, "the task has started", func() bool { return w.exists("started") })
	w.write(files{".claude/settings.local.json": "mine"})
	w.write(files{"go": ""})
	if r := w.await(id, events.Failed); w.read(".claude/settings.local.json") != "mine" || len(r.Denials) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestTaskAddsNoDefinitionWhileAnotherRuns(t *testing.T) {
	project := scriptedProject("")
	project["justfile"] = "set dotenv-load\nimport? 'more/local.just'\n" + project["justfile"] + recipes("wait:\n@"+waitsForGo)
	project["mise.toml"], project["mise-tasks/old"], project["draft/local.just"] = "", "#!/bin/sh\n", ""
	project[".env"] = "A=1\n"
	w := newWorld(t, project)
	s := w.scripter()
	s.works(`echo B=2 >> .env; mkdir more; ln -s ../later.just more/local.just`)
	id := w.detach("wait")
	eventually(t, "the task has started", func() bool { return w.exists("started") })
	for script, path := range map[string]string{
		`touch mise.local.toml`:             "mise.local.toml",
		`touch mise-tasks/new`:              "mise-tasks/new",
		`cp draft/local.just later.just`:    "later.just",
		`mv draft .mise-tasks`:              ".mise-tasks",
		`ln -s draft/local.just .mise.toml`: ".mise.toml",
	} {
		s.refuses(script, path)
	}
	r := s.try(`touch unrelated; mkdir -p .mise/tasks/deep; touch .mise/tasks/deep/new`)
	contains(t, r.text, "another task of the project was running")
	if !w.exists("unrelated") || w.exists(".mise/tasks/deep/new") {
		t.Errorf("got %s", r.text)
	}
	s.refuses(`echo BASH_ENV=x >> .env`, ".env")
	w.write(files{"go": ""})
	w.await(id, events.Succeeded)

	s.works(`touch later.just`)
	w.fails("trust", "run", "step")
}

func TestGitInATaskFindsTrustedFilesUntouched(t *testing.T) {
	asEachUser(t, scriptedProject("[defaults]\ngit = 'write'\n"), func(t *testing.T, w *world) {
		w.write(files{".gitignore": "step.sh\n", "code": "one"})
		w.commit()
		w.git("switch", "-qc", "next")
		w.write(files{"justfile": w.read("justfile") + "extra:\n"})
		w.commit()
		w.git("switch", "-q", "-")
		w.own()
		s := w.scripter()
		const stat = `stat -c '%d %i %a %y' justfile runclerk.toml`
		s.prints(stat, strings.TrimSpace(w.finish(w.program("/bin/sh", "-c", stat)).stdout))
		s.works(`git update-index -q --refresh; echo two > code; git restore .; git reset -q --hard; git diff-index --quiet HEAD`)
		contains(t, s.try(`git switch -q next`).text, "denied: write "+w.path("justfile"), "defines tasks", "git status")
	})
}

func TestOnlyARealRepositoryCounts(t *testing.T) {
	w := newWorld(t, files{"neighbour/.env": "theirs", "loose/file": ""})
	check(t, os.Mkdir(w.path(".git"), 0o755))
	w.in("loose").fails("no project root", "list")
	inner := w.in("app")
	inner.write(scriptedProject(""))
	lacks(t, inner.must("trust", "--yes"), "can read all")
	s := inner.scripter()
	s.denied(`cat ../neighbour/.env`)
	w.write(files{".git/HEAD": "bogus", ".git/objects/x": "", ".git/refs/x": ""})
	s.denied(`cat ../neighbour/.env`)

	check(t, os.RemoveAll(w.path(".git")))
	w.git("init", "-q")
	inner.write(files{"runclerk.toml": "# edited\n"})
	contains(t, inner.must("trust", "--yes"), "can read all of "+w.path("."))
	s.prints(`cat ../neighbour/.env`, "theirs")
}
