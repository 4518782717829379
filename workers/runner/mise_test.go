package runner_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

func TestMiseCatalog(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files fixture.Files
		want  []string
	}{
		"dependencies": {fixture.Files{
			"mise.toml": "\ufeff" + strings.ReplaceAll(`
[task_templates.careful]
confirm = "Sure?"
[tasks]
"lint:a" = "true"
"lint:b" = { run = "true", hide = true, alias = "lb" }
all = { description = "Everything", depends = ["lint:*"], depends_post = [{ task = "drop", args = ["x"] }] }
steps = { run = ["true", { task = "lb x" }, { tasks = ["script"] }] }
drop = { extends = "careful", run = "true" }
`, "\n", "\r\n"),
			"mise-tasks/script.sh": "#!/bin/sh\n#MISE description=\"A file\"\n#MISE depends=[\n#MISE   \"lint:a\"\n#MISE ]\n#MISE confirm=\"Sure?\"\n",
		}, []string{
			"all open doc=Everything depends=drop,lint:a,lint:b confirm", "drop open confirm", "lint:a open", "lint:b private aliases=lb",
			"script open doc=A file depends=lint:a confirm", "steps open depends=lint:a,lint:b,script confirm",
		}},
		"file tasks alone": {fixture.Files{".mise/tasks/db/seed": "#!/bin/sh\n"}, []string{"db:seed open"}},
		"one name, two scripts": {
			fixture.Files{"mise-tasks/a.sh": script, "mise-tasks/a.py": script + "#MISE hide=true", "mise-tasks/b": script + "#MISE depends=['a']"},
			[]string{"a.py private", "a.sh open", "b open depends=a.py,a.sh"},
		},
		"includes": {fixture.Files{
			"mise.toml":  "[task_config]\nincludes = ['{{config_root}}/tasks.toml', 'ci/*.toml']\n",
			"tasks.toml": "a = 'true'\n", "ci/x.toml": "[b]\nrun = 'true'\nconfirm = 'Sure?'\n",
		}, []string{"a open", "b open confirm"}},
		"monorepo": {fixture.Files{
			"mise.toml":              "monorepo_root = true\n[monorepo]\nconfig_roots = ['pkg/*']\n[tasks.all]\ndepends = ['//pkg/...:build']\n",
			"pkg/a/mise.toml":        "[tasks]\nbuild = { depends = [':gen'], alias = 'b' }\ngen = 'true'\n",
			"pkg/b/mise-tasks/build": "#!/bin/sh\n",
			"pkg/b/mise-tasks/gen":   "#!/bin/sh\n",
		}, []string{
			"//:all open aliases=all depends=//pkg/a:build,//pkg/a:gen,//pkg/b:build", "//pkg/a:build open aliases=//pkg/a:b depends=//pkg/a:gen",
			"//pkg/a:gen open", "//pkg/b:build open", "//pkg/b:gen open",
		}},
		"monorepo that mise searches": {fixture.Files{
			"mise.toml": "monorepo_root = true\n", "deep/er/mise.toml": "[tasks]\nx = 'true'\n",
		}, []string{"//deep/er:x open"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tc.files)
			config := w.mustLoad()
			if diff := cmp.Diff(tc.want, summaries(config)); diff != "" {
				t.Error(diff)
			}
			config = w.evaluate(config)
			if diff := cmp.Diff(tc.want, summaries(config)); diff != "" {
				t.Error("evaluated:", diff)
			}
			for _, task := range config.Catalog.Tasks {
				w.wantOutput(config, "", task.Name)
			}
		})
	}
}

func TestMiseParameters(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": `
[settings]
task.timeout = "1h30m"
[tasks.spec]
timeout = "10s"
usage = '''
flag "-f --force" help="Say \"yes\"\nto all"
flag "--level <level>" default="low" { choices "low" "high"; }
arg "<file>"
arg "[rest]" var=#true
'''
run = 'true'
[tasks.tera]
run = 'echo {{arg(name="a", default="x")}} {{option(name="o")}} {{flag(name="f")}}'
[tasks.nested]
usage = 'cmd "sub" { arg "<x>"; }'
run = 'echo "$usage_x"'
[tasks.ambiguous]
usage = 'arg "[a]"; arg "<b>"'
run = 'echo "$usage_a" {{usage.b}}'
[tasks.closed]
run = 'if true; then true; fi'
`,
		"mise-tasks/file": "#!/bin/sh\n#USAGE arg \"<name>\" help=\"Who\"\n",
	})
	config := w.mustLoad()
	for name, want := range map[string][]wire.Parameter{
		"spec": {
			{Name: "force", Help: "Say \"yes\"\nto all", Long: "force", Short: "f", Switch: true},
			{Name: "level", Long: "level", Default: new("low"), Choices: []string{"low", "high"}},
			{Name: "file", Required: true},
			{Name: "rest", Variadic: true},
		},
		"tera":   {{Name: "a", Default: new("x")}, {Name: "o", Long: "o"}, {Name: "f", Long: "f", Switch: true}},
		"file":   {{Name: "name", Help: "Who", Required: true}},
		"nested": nil,
		"closed": nil,
	} {
		task := w.task(config, name)
		if diff := cmp.Diff(want, task.Parameters); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if task.TakesExtra != (name == "nested") || slices.Contains(task.Reserved, "--help") == (name == "closed") {
			t.Errorf("%s: extra %v, reserved %q", name, task.TakesExtra, task.Reserved)
		}
	}
	if task := w.task(config, "ambiguous"); task.Parameters != nil || !task.TakesExtra {
		t.Errorf("a word that may land on either parameter needs the stricter rule: %+v", task)
	}
	if own, general := w.task(config, "spec").TimeoutMS, w.task(config, "tera").TimeoutMS; own != 10_000 || general != 5_400_000 {
		t.Errorf("timeouts %d and %d", own, general)
	}
	w.wantOutput(config, "-x 1 true\n", "tera", "--o=1", "--f", "--", "-x")
	w.wantOutput(config, "a b\n", "nested", "sub", "a b")
}

func TestLoadRunsNoProjectCode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"justfile": "x := `touch ~/ran`\nj:\n",
		"env.sh":   "touch ~/ran\n",
		"mise.toml": `
[env]
_.source = "env.sh"
[vars]
next = "b"
[tasks.a]
description = "{{ exec(command='touch ~/ran; echo made') }}"
depends = ["{{vars.next}}"]
usage = 'mount run="touch ~/ran"'
[tasks.b]
run = "{{ exec(command='touch ~/script') }}"
[tasks.c]
run = "true"
`,
	})
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(w.privateHome, name))
		return err == nil
	}
	config := w.mustLoad()
	if got := summary(w.task(config, "a")); exists("ran") || !strings.Contains(got, "doc={{ exec(") || !strings.HasSuffix(got, "depends=b,c") {
		t.Errorf("before trust: ran %t, %s", exists("ran"), got)
	}
	trusted := w.evaluate(config)
	if got := summary(w.task(trusted, "a")); !exists("ran") || exists("script") || got != "a open doc=made depends=b,c" {
		t.Errorf("after trust: ran %t, ran a script %t, %s", exists("ran"), exists("script"), got)
	}
	if digest(trusted) != digest(config) {
		t.Error("the files changed")
	}
}

func TestEvaluateIsFreeWithoutTemplates(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"justfile": "j a:\n  echo {{a}}\n", "mise.toml": "[tasks.m]\nrun = 'echo {{cwd}}'\n"})
	config := w.mustLoad()
	if before := w.miseStarts.Load(); w.evaluate(config) != config || w.miseStarts.Load() != before {
		t.Error("Evaluate made a new config")
	}
}

func TestMissingTools(t *testing.T) {
	t.Parallel()
	const store = "../../.local/share/mise/installs/"
	w := newWorld(t, fixture.Files{
		"justfile": "j:\n",
		"mise.toml": `
monorepo_root = true
[monorepo]
config_roots = ["web"]
[tools]
node = "22"
[tasks]
a = { depends = ["b"], tools = { go = "1.22" } }
b = { run = "echo ran", tools = { zig = "0.13" } }
c = { run = "true", tools = { zig = "0.1" } }
`,
		"web/mise.toml":            "[tools]\nbun = '1'\n[tasks]\nw = 'true'\n",
		store + "go/1.22.3/bin/go": "#!/bin/sh\n",
	})
	check := func(want map[string][]string) {
		t.Helper()
		config := w.mustLoad()
		for task, want := range want {
			if got := config.Missing("mise", task); !slices.Equal(got, want) {
				t.Errorf("%s misses %q, want %q", task, got, want)
			}
		}
		if got := config.Missing("just", "j"); len(got) > 0 || mise.Store(config) != filepath.Join(w.home, ".local/share/mise") {
			t.Errorf("just misses %q; the store is %s", got, mise.Store(config))
		}
	}
	check(map[string][]string{"//:a": {"node@22", "zig@0.13"}, "//web:w": {"node@22", "bun@1"}})
	w.write(fixture.Files{store + "node/22.1.0/bin/node": "#!/bin/sh\n", store + "zig/0.13.0/bin/zig": "#!/bin/sh\n"})
	if w.watch.Unchanged() {
		t.Error("an install went unnoticed")
	}
	check(map[string][]string{"//:a": nil, "//:c": {"zig@0.1"}})
}

func TestMissingToolsThatOnlyTheNetworkResolves(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"mise.toml": `
settings.disable_tools = ["deno"]
tasks.a = "true"
[tools]
"go:example.com/tool" = "latest"
nodejs = "latest"
golang = "prefix:1.22"
deno = "latest"
bun = { version = "latest", os = ["windows"] }
`})
	if got, want := w.evaluate(w.mustLoad()).Missing("mise", "a"), []string{"node@latest", "go@prefix:1.22", "go:example.com/tool@latest"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunnersCallEachOther(t *testing.T) {
	t.Parallel()
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, fixture.Files{
				"justfile":                       "import 'more.just'\nouter:\n  @mise run --no-timings middle\n",
				"more.just":                      "inner:\n  @printf '%s\\0no newline' \"$GLOBAL$PARENT\"; printf warning >&2\n",
				"mise.toml":                      "[tasks]\nfirst = 'echo first'\nmiddle = { run = 'just inner', depends = ['first'] }\n",
				"../mise.toml":                   "[env]\nPARENT = 'p'\n",
				"../../.config/mise/config.toml": "[env]\nGLOBAL = 'g'\n",
			})
			w.level = level
			stdout, stderr, code := w.run(w.mustLoad(), "outer")
			if stdout != "first\ngp\x00no newline" || stderr != "[first] $ echo first\n[middle] $ just inner\nwarning" || code != 0 {
				t.Errorf("got %q, %q, exit code %d", stdout, stderr, code)
			}
		})
	}
}

func TestNestedMiseTrustsNothingNew(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"sub/mise.toml":              "[tasks]\nx = 'echo reached'\n",
		"../../.config/mise/age.txt": "reached",
		"mise.toml": `
[tasks]
plain = "cd sub && mise run x"
ci = "cd sub && CI=true MISE_YES=1 mise run x"
trusting = "cd sub; mise trust; mise run x"
global = "cp sub/mise.toml $MISE_CONFIG_DIR/config.toml; mise run x"
approved = { confirm = "Sure?", run = "cd sub && mise run x" }
key = "cat $MISE_CONFIG_DIR/age.txt"
control = "cd sub && MISE_TRUSTED_CONFIG_PATHS=$PWD/.. mise run x"
`,
	})
	config := w.mustLoad()
	for _, task := range config.Catalog.Tasks {
		if stdout, stderr, _ := w.run(config, task.Name); strings.Contains(stdout, "reached") != (task.Name == "control") {
			t.Errorf("%s: %q, %q", task.Name, stdout, stderr)
		}
	}
}
