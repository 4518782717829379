package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
)

func TestFormsThatAreNotUnderstoodCloseTheirTask(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": `
[task_templates.new]
env_script = "env.sh"
[tasks]
fine = { run = "true", depends = [{ task = "absent", optional = true }, "fine.too"], usage = 'arg "[a]" help="include file names"' }
"fine.too" = "true"
"--help" = "true"
extending = { extends = "new", run = "true" }
computed = { env._.source = "{{env.HOME | trim}}/a.sh", run = "true" }
"computed-dotenv.x" = { env._.file = "{{env.HOME | trim}}", run = "true" }
directive = { env._.load = "a.sh", run = "true" }
option = { env._.source = { path = "a.sh", fallback = "b.sh" }, run = "true" }
selector = { depends = ["tag:lint"] }
missing = { file = "absent.sh" }
`,
		"mise-tasks/header":  script + "#MISE after=['deploy']\n",
		"mise-tasks/switch":  script + "#MISE shiny=true\n",
		"mise-tasks/include": script + "#USAGE include file=\"$SPECS/a.kdl\"\n",
	})
	want := map[string]string{
		"--help": "rename it", "extending": `"env_script"`, "computed": "write the path out", "computed-dotenv": "write the path out",
		"directive": "_.load", "option": `"env._.source.fallback"`, "selector": `"tag:lint"`, "missing": "absent.sh",
		"header": `"after"`, "include": "usage spec", "fine": "", "fine.too": "", "switch": "",
	}
	config := w.mustLoad()
	for _, config := range []*runner.Config{config, w.evaluate(config)} {
		for name, says := range want {
			if closed := w.task(config, name).Closed; !strings.Contains(closed, says) || says == "" && closed != "" {
				t.Errorf("%s: closed is %q, want %q", name, closed, says)
			}
		}
	}
}

func TestUnknownKeysOutsideTasksCloseThemAll(t *testing.T) {
	t.Parallel()
	for key, config := range map[string]string{
		`"include"`: "include = ['more.toml']", `"task_config.folders"`: "task_config.folders = 'a'", `"monorepo.roots"`: "monorepo.roots = ['a']",
		"_.load": "env._.load = 'a.sh'", "{{env.FILE}}": "env._.file = '{{env.FILE}}'",
	} {
		w := newWorld(t, fixture.Files{"mise.toml": config})
		// A later mise that knows the keys does not warn of them.
		later := t.TempDir()
		fixture.Write(t, later, fixture.Files{"mise": script + "case $1 in --version) echo 2099.1.0;; *) echo '[]';; esac"})
		w.Env["PATH"] = later + ":/usr/bin:/bin"
		if problem := problemOf(w.load()); problem == nil || !strings.Contains(problem.Message, key) {
			t.Errorf("%s: got %v", config, problem)
		}
	}
	// The user's own config is not the project's to vouch for, and mise never reads "_".
	newWorld(t, fixture.Files{"mise.toml": "shiny = true\n_.include = 'a'", "../../.config/mise/config.toml": "include = ['a']"}).mustLoad()
}

func TestKeysThatMiseIgnoresCloseNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": "name = 'a'\nmonorepo_root = true\ntask_config.folders = 'a'\nmonorepo = { config_roots = ['web'], roots = ['a'] }\n" +
			"env.A = \"{{exec(command='echo a')}}\"\n[task.misspelt]\nrun = 'true'",
		"web/mise.toml": "tool.node = '22'\ntasks.t = 'echo $A'",
	})
	w.wantOutput(w.evaluate(w.mustLoad()), "a\n", "//web:t")
}

func TestDependenciesAreKnownBeforeTrust(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": `
monorepo_root = true
settings.experimental = true
[monorepo]
config_roots = ["web"]
task_defaults.build = { depends = ["//:deploy"], confirm = "Sure?" }
[tasks]
"deploy.prod" = "true"
variables = { usage = 'arg "[x]"', depends = ["A={{ usage.x }} B='c d' deploy"] }
extension = { depends = ["deploy.prod"] }
`,
		"web/mise.toml": "tasks.build = 'true'",
	})
	config := w.mustLoad()
	for _, name := range []string{"//web:build", "//:variables", "//:extension"} {
		if task := w.task(config, name); !slices.Equal(task.Depends, []string{"//:deploy"}) || task.Closed != "" {
			t.Errorf("%s depends on %q; closed is %q", name, task.Depends, task.Closed)
		}
	}
	if task := w.task(config, "//web:build"); !task.Confirm || task.Question != "Sure?" {
		t.Errorf("the default's question is missing: %+v", task)
	}
	w.wantOutput(config, "", "//web:build")
}

func TestInferredTasksAreClosedAloud(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml":        "monorepo_root = true\nsettings = { experimental = true, task.auto_infer = ['node'] }\nmonorepo.config_roots = ['web']",
		"package.json":     `{"workspaces": ["web"]}`,
		"web/package.json": `{"name": "web", "scripts": {"test": "true"}}`,
	})
	config := w.mustLoad()
	if warnings := config.Catalog.Runners[0].Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "task.auto_infer") {
		t.Errorf("before trust: %q", warnings)
	}
	if closed := w.task(w.evaluate(config), "node:web#test").Closed; !strings.Contains(closed, "package.json") {
		t.Errorf("closed is %q", closed)
	}
}

func TestAnIntricateJustfileNamesTheLimit(t *testing.T) {
	t.Parallel()
	var justfile strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&justfile, "r%d a: (r%d a)\n  # %s\n", i, i+1, strings.Repeat("x", 1000))
	}
	problem := problemOf(newWorld(t, fixture.Files{"justfile": justfile.String() + "r1000 a:\n"}).load())
	if problem == nil || !strings.Contains(problem.Message, "limit of 20 million steps") {
		t.Errorf("got %v", problem)
	}
}

func TestAFileOverTheLimitIsNamed(t *testing.T) {
	t.Parallel()
	for large, config := range map[string]fixture.Files{
		"justfile":                       {},
		"a.just":                         {"justfile": "import? 'a.just'"},
		".env":                           {"justfile": "set dotenv-load"},
		"mise.toml":                      {},
		"mise-tasks/a.toml":              {},
		"mise.lock":                      {"mise.toml": ""},
		"e.json":                         {"mise.toml": "env._.file = 'e.json'"},
		".nvmrc":                         {"mise.toml": "settings.idiomatic_version_file_enable_tools = ['node']"},
		"../../.config/mise/config.toml": {"mise.toml": ""},
	} {
		w := newWorld(t, with(config, fixture.Files{large: ""}))
		if err := os.Truncate(filepath.Join(w.Root, large), files.MaxFileBytes+1); err != nil {
			t.Fatal(err)
		}
		problem := problemOf(w.load())
		if problem == nil || problem.Code != wire.InvalidConfig || !strings.Contains(problem.Message, filepath.Base(large)+" is larger than the limit of 16 MiB") {
			t.Errorf("%s: got %v", large, problem)
		}
	}
}
