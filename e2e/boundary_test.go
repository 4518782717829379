package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A taskList is the result of the list tool.
type taskList struct {
	Recipes  []wire.ListedTask `json:"recipes"`
	Trusted  bool              `json:"trusted"`
	Problems []string          `json:"problems"`
	Next     string            `json:"next"`
}

func (a agent) taskList(arguments args) taskList {
	a.t.Helper()
	return decode[taskList](a.t, a.must("list", arguments).structured)
}

// wantListed checks the names that list shows, given in sorted order with spaces between.
func (a agent) wantListed(arguments args, want string) {
	a.t.Helper()
	var names []string
	for _, r := range a.taskList(arguments).Recipes {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	if strings.Join(names, " ") != want {
		a.t.Errorf("list %v shows %q, and should show %s", arguments, names, want)
	}
}

func (a agent) wantStdout(want, tool string, arguments args) {
	a.t.Helper()
	if got := a.must(tool, arguments); *got.Stdout != want {
		a.t.Errorf("%s %.300v printed %.300q, and should print %.300q", tool, arguments, *got.Stdout, want)
	}
}

func TestBoundaryOfTrust(t *testing.T) {
	justfile := recipes("mark:\n@touch ran") + "closed:\n    @touch ran\n"
	w := newWorld(t, files{"justfile": justfile})
	w.commit()
	a := w.agent()
	for range 2 { // A refusal trusts nothing.
		a.refused(wire.Untrusted, "run_task", args{"task": "mark"})
	}
	a.refused(wire.Untrusted, "install_tool", args{"tool": "node"})
	w.trust()
	closed, absent := a.refused(wire.UnknownTask, "run_task", args{"task": "closed"}), a.refused(wire.UnknownTask, "run", args{"task_name": "absent"})
	if strings.ReplaceAll(closed.text, "closed", "absent") != absent.text {
		t.Errorf("a closed recipe can be told from none:\n%s\n%s", closed.text, absent.text)
	}
	w.write(files{"justfile": justfile + "# edited\n"})
	contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "mark"}).text, "changed", "justfile", "runclerk trust "+w.dir)
	if w.exists("ran") || len(w.history()) > 0 {
		t.Fatal("something ran")
	}

	w.git("worktree", "add", "-q", "../worktree")
	a.must("run_task", args{"task": "mark", "project": "../worktree"})
	if w.exists("ran") || !w.exists("../worktree/ran") {
		t.Error("the task must run in the worktree")
	}
}

func TestBoundaryOfFiles(t *testing.T) {
	project := files{"justfile": recipes("write $file:\n@echo x >>\"$file\"", "read $file:\n@cat \"$file\""), "../sibling/file": "kept", "../home/file": "private"}
	asEachUser(t, project, func(t *testing.T, w *world) {
		w.commit()
		w.trust()
		a := w.agent()
		a.must("run_task", args{"task": "write", "args": []string{"new"}})
		a.wantStdout("x\n", "run_task", args{"task": "read", "args": []string{w.path("new")}})
		for _, file := range []string{"../sibling/file", ".git/config", ".git/hooks/pre-commit", "justfile"} {
			before := w.read(file)
			if got := a.call("run_task", args{"task": "write", "args": []string{file}}); got.Status != events.Failed || w.read(file) != before {
				t.Errorf("writing %s: %s", file, got.text)
			}
		}
		for _, file := range []string{filepath.Join(w.home, "file"), filepath.Join(w.data, "daemon.token")} {
			if got := a.call("run_task", args{"task": "read", "args": []string{file}}); got.Status != events.Failed || *got.Stdout != "" || !w.exists(file) {
				t.Errorf("reading %s: %s", file, got.text)
			}
		}
	})
}

func TestBoundaryNoArgumentExecutes(t *testing.T) {
	check(t, flag.Set("rapid.seed", "1"))
	w := trustedWorld(t, files{
		"justfile": "tool := 'printf'\n" + recipes(
			"other:\n@touch x", "none:\n@true", "bare a:\n@{{tool}} [%s] {{a}}", "many *a:\n@printf [%s] {{a}}", "single a:\n@printf [%s] '{{a}}'",
			"double a:\n@printf [%s] \"{{a}}\"", "quoted a:\n@printf [%s] {{quote(a)}}", "exported $a:\n@printf [%s] \"$a\"", "through a: (double a)"),
		"mise.toml": `
tasks.another.run = 'touch x'
tasks.appended.run = 'printf [%s]'
tasks.pasted = { usage = 'arg "<a>"', run = 'printf [%s] {{usage.a}}' }
tasks.inside = { usage = 'arg "<a>"', run = 'printf [%s] "{{usage.a}}"' }
tasks.variable = { usage = 'arg "<a>"', run = 'printf [%s] "$usage_a"' }
`,
	})
	a := w.agent()
	tasks := strings.Fields("none bare many single double quoted exported through appended pasted inside variable")
	pieces := []string{
		"a; touch x", "$(touch x)", "`touch x`", "other", "another", "--set", "tool=touch", ":::", "--", "--help", "x",
		"'", `"`, `\`, " ", ";", "|", "&", ">", "#", "*", "\n", "é", "touch x", "{{exec(command='touch x')}}",
	}
	// A call is refused, or else the task prints exactly the words that it was given.
	try := func(fail func(string, ...any), task string, words ...string) (ran bool) {
		got := a.call("run_task", args{"task": task, "args": words})
		switch {
		case os.Remove(w.path("x")) == nil:
			fail("%s executed %q", task, words)
		case got.Error != nil && (got.Error.Code == wire.UnsafeArgument || got.Error.Code == wire.InvalidArgument):
			return false
		case got.isError || !slices.Contains(words, "--") && *got.Stdout != "["+strings.Join(words, "][")+"]":
			fail("%s %q: %s", task, words, got.text)
		}
		return true
	}
	for _, task := range tasks {
		for _, word := range pieces[:6] {
			if free := slices.Contains([]string{"quoted", "exported", "appended", "variable"}, task); !try(t.Errorf, task, word) && free {
				t.Errorf("%s refused %q, which would stay text", task, word)
			}
		}
	}
	word := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(rt *rapid.T) {
		try(rt.Fatalf, rapid.SampledFrom(tasks).Draw(rt, "task"), rapid.SliceOfN(word, 1, 2).Draw(rt, "words")...)
	})
	contains(t, a.refused(wire.UnsafeArgument, "run", args{"task_name": "bare", "args": args{"a": "a;b"}}).text, "';'", "quote(a)")
	for _, name := range []string{"--help", "oth*", "./justfile", "other none", "tool=touch"} {
		a.refused(wire.UnknownTask, "run_task", args{"task": name})
	}
	a.must("run_task", args{"task": "other"})
	if !w.exists("x") {
		t.Error("the test could not have seen an execution")
	}
}

func TestBoundaryOfWhoMayRunWhat(t *testing.T) {
	w := trustedWorld(t, files{
		"justfile": "import 'a.just'\nmod web\n[group('agent')]\nshut:\n[private]\n[group('allow-agent')]\nshy:\n" +
			"[group('ci')]\nshutci:\n[group('ci')]\n" + recipes("both:\n@echo just"),
		"a.just":       "import 'b.just'\n# [allow-agent]\nimported:\n",
		"b.just":       recipes("deep:"),
		"web/mod.just": "mod db\n# [allow-agent]\nserve:\nshutweb:\n",
		"web/db.just":  recipes("migrate:\n@echo migrated"),
		"mise.toml":    "tasks.both.run = 'echo mise'\ntasks.lint.run = 'true'\ntasks.ship.depends = ['lint']\ntasks.shyer = { run = 'true', hide = true }\n",
	})
	a := w.agent()
	a.wantListed(nil, "deep imported just:both lint mise:both ship web::db::migrate web::serve")
	a.wantListed(args{"filter": "ci"}, "just:both")
	a.wantListed(args{"filter": "agent"}, "")
	a.wantStdout("migrated\n", "run_task", args{"task": "web::db::migrate"})
	contains(t, a.refused(wire.AmbiguousTask, "run_task", args{"task": "both"}).text, "just:both", "mise:both")
	a.wantStdout("just\n", "run", args{"task_name": "just:both"})
	a.wantStdout("mise\n", "run", args{"task_name": "mise:both"})
	for _, task := range []string{"shut", "shy", "shyer", "web::shutweb"} {
		a.refused(wire.UnknownTask, "run_task", args{"task": task})
		w.fails("no task named", "run", task)
	}
	tasks, err := a.read("mise://tasks")
	if shown := tasks + a.refused(wire.UnknownTask, "run_task", args{"task": "shu"}).text; err != nil || strings.Contains(shown, "shy") || strings.Contains(shown, "shut") {
		t.Errorf("a closed task shows: %v %s", err, shown)
	}

	all := w.with("TASK_MCP_MODE=all").agent()
	all.wantListed(nil, "deep imported just:both lint mise:both ship shut shutci web::db::migrate web::serve web::shutweb")
	w.write(files{"runclerk.toml": "allow = ['shut*', 'ship', 'lint', 'shy']\ndeny = ['lint', 'web::*', 'shutci']\n"})
	w.trust()
	a.wantListed(nil, "both deep imported shut")
	all.wantListed(nil, "both deep imported shut")
	if tasks, err := a.read("mise://tasks"); err != nil || tasks != "[]" {
		t.Errorf("got %s, %v", tasks, err)
	}
}

func TestBoundaryOfMiseConfig(t *testing.T) {
	const evaluated = "{{ exec(command='echo evaluated | tr a-z A-Z') }}"
	w := newWorld(t, files{"repo/mise-tasks/file": "#!/bin/sh\necho file\n"}).in("repo").with("CI=true", "MISE_YES=1")
	w.git("init", "-q")
	a := w.agent()
	contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "file"}).text, "mise-tasks/file")
	w.trust()
	a.wantStdout("file\n", "run_task", args{"task": "file"})

	project := files{
		"mise.toml": "monorepo_root = true\n[monorepo]\nconfig_roots = ['api']\n[task_config]\nincludes = ['more.toml']\n" +
			"[tasks.top]\nrun = 'echo $PARENT'\ndescription = \"" + evaluated + "\"\n[tasks.nested]\nrun = 'cd stray && mise run inner'\n",
		"../mise.toml":  "env.PARENT = 'parent'\n",
		"more.toml":     "included = 'echo included'\n",
		"api/mise.toml": "tasks.test.run = 'echo api'\n",
	}
	w.write(project)
	w.write(files{"stray/mise.toml": "env.A = \"{{ exec(command='touch ran') }}\"\ntasks.inner.run = 'touch ran'\n"})
	if list := a.must("list", nil); strings.Contains(list.text, "EVALUATED") || !strings.Contains(list.text, "//api:test") {
		t.Errorf("untrusted config must be listed and not evaluated: %s", list.text)
	}
	w.trust()
	tasks, err := a.read("mise://tasks")
	check(t, err)
	contains(t, tasks, "EVALUATED", "//api:test")
	for task, want := range map[string]string{"//:top": "parent\n", "//:included": "included\n", "//api:test": "api\n"} {
		a.wantStdout(want, "run_task", args{"task": task})
	}
	if got := a.call("run_task", args{"task": "//:nested"}); got.Status != events.Failed || !strings.Contains(got.text, "not trusted") || w.exists("stray/ran") {
		t.Errorf("a nested mise trusted something: %s", got.text)
	}
	for name, content := range project {
		w.write(files{name: content + "# edited\n"})
		contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "//:top"}).text, filepath.Base(name))
		w.write(files{name: content})
	}
}

func TestBoundaryOfBrokenSetUps(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("one:\n@echo one"), "mise.toml": "tasks.two.run = 'echo two'\n"})
	for program, task := range map[string]string{"just": "one", "mise": "two"} {
		bin := filepath.Join(w.root, "bin-"+program)
		w.in(bin).write(files{"unrelated": ""})
		a := w.with("PATH=" + bin).agent()
		contains(t, a.refused(wire.RunnerMissing, "run_task", args{"task": task}).text, "was not found on PATH")
		other := map[string]string{"just": "mise", "mise": "just"}[program]
		check(t, os.Symlink(filepath.Join(binDir, other), filepath.Join(bin, other)))
		w.in(bin).write(files{program: "#!/bin/sh\necho " + program + " 1.2.3\n"})
		contains(t, a.refused(wire.RunnerTooOld, "run_task", args{"task": task}).text, "1.2.3", "or later")
		if list := a.taskList(nil); len(list.Recipes) != 1 || len(list.Problems) != 1 {
			t.Errorf("the other runner must still be listed: %+v", list)
		}
	}

	// A desktop client has no useful PATH.
	check(t, os.MkdirAll(filepath.Join(w.home, ".local"), 0o755))
	check(t, os.Symlink(binDir, filepath.Join(w.home, ".local", "bin")))
	w.with("PATH=/usr/bin:/bin").agent().wantStdout("one\n", "run_task", args{"task": "one"})

	a := w.agent()
	contains(t, a.refused(wire.UnknownTask, "run_task", args{"task": "onw"}).text, `nearest is "one"`)
	w.write(files{"justfile": "one:\n  echo {{\n"})
	w.trust()
	contains(t, a.refused(wire.InvalidConfig, "run_task", args{"task": "one"}).text, "justfile:2")
	a.wantStdout("two\n", "run_task", args{"task": "two"})

	// Imports in a circle are just's to refuse, and must not hang the search for markers.
	w.write(files{"justfile": "import 'a.just'\n", "a.just": "import 'justfile'\n" + recipes("one:")})
	contains(t, strings.Join(a.taskList(nil).Problems, ""), "circular")
}
