package runner_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

const script = "#!/bin/sh\n"

func TestFiles(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files fixture.Files
		env   string
		want  []string
		// Each of these, written in turn, must need new trust, be only noticed, or go unnoticed.
		untrusts, notices, ignores fixture.Files
	}{
		"just": {
			files: fixture.Files{
				"justfile":                "set dotenv-load\nimport 'a/one.just'\nimport? 'local.just'\nimport? \"later.just\"\nmod web\nmod? api\nr:\n  import 'unrelated'\n",
				"a/one.just":              "import '../two.just'\nimport x'~/work/three.just'\n",
				"two.just":                "",
				"../three.just":           "",
				"local.just":              "import 'two.just'\n",
				"web/mod.just":            "mod db 'data base'\n",
				"web/data base/.JUSTFILE": "",
				"../.env":                 "A=1",
				"unrelated":               "",
			},
			want: []string{
				"~/work/.env data", "~/work/three.just", "a/one.just", "justfile", "local.just override", "two.just",
				"web/data base/.JUSTFILE", "web/mod.just",
			},
			untrusts: fixture.Files{"two.just": "x:\n", "later.just": "", "api/justfile": "", "../three.just": "y:\n", "mise-tasks/new": script},
			notices:  fixture.Files{".env": "A=2"},
			ignores:  fixture.Files{"unrelated": "x", "web/main.go": "", "../other": ""},
		},
		"mise": {
			files: fixture.Files{
				"mise.toml":                      "[env]\n_.source = '{{config_root}}/env.sh'\n_.file = [{ path = '.env' }]\n[tasks.f]\nfile = 'bin/f'\n",
				"mise.local.toml":                "",
				"mise.ci.toml":                   "",
				"mise.prod.toml":                 "",
				"mise.lock":                      "",
				"env.sh":                         "",
				".env":                           "",
				"bin/f":                          script,
				".config/mise/conf.d/a.toml":     "",
				".mise/tasks/t":                  script + "#MISE env._.source='task.sh'\n",
				".mise/tasks/notes.md":           "",
				"task.sh":                        "",
				"../.tool-versions":              "",
				"../../.config/mise/config.toml": "",
			},
			env: "ci",
			want: []string{
				".config/mise/conf.d/a.toml", ".env data", ".mise/tasks/t", "~/.config/mise/config.toml data", "~/work/.tool-versions",
				"bin/f", "env.sh", "mise.ci.toml", "mise.local.toml override", "mise.lock data", "mise.toml", "task.sh",
			},
			untrusts: fixture.Files{
				"env.sh": "#", "bin/f": script + "#", ".mise.ci.local.toml": "", ".config/mise/conf.d/b.toml": "", "mise/config.toml": "",
				".mise/tasks/deep/new": script, "../mise.toml": "", "../../mise-tasks/up": script, ".miserc.toml": "", "justfile": "",
			},
			notices: fixture.Files{".env": "A=1", "mise.lock": "#", "../../.config/mise/config.toml": "#"},
			ignores: fixture.Files{"mise.prod.toml": "#", "sub/mise.toml": "", "bin/other": script, ".config/other": ""},
		},
		"environment from .miserc": {
			files:    fixture.Files{".miserc.toml": "env = ['dev']\n", "mise.dev.toml": "", "mise.prod.toml": ""},
			want:     []string{".miserc.toml", "mise.dev.toml"},
			untrusts: fixture.Files{"../mise.dev.toml": ""},
		},
		"ceiling": {
			files: fixture.Files{".miserc.toml": "ceiling_paths = ['~/work']\n", "mise.toml": "", "../mise.toml": ""},
			want:  []string{".miserc.toml", "mise.toml"},
		},
		"environment from a template": {
			files:    fixture.Files{".miserc.toml": "env = ['{{ \"d\" ~ \"ev\" }}']\n", "mise.dev.toml": ""},
			want:     []string{".miserc.toml", "mise.dev.toml"},
			untrusts: fixture.Files{"../.config/mise.dev.toml": ""},
		},
		"includes and subprojects": {
			files: fixture.Files{
				"mise.toml":       "monorepo_root = true\n[monorepo]\nconfig_roots = ['pkg/*']\n[task_config]\nincludes = ['ci/**/*.toml', 'later']\n",
				"ci/a/b.toml":     "",
				"pkg/a/mise.toml": "",
				"pkg/b/main.go":   "",
			},
			want:     []string{"ci/a/b.toml", "mise.toml", "pkg/a/mise.toml"},
			untrusts: fixture.Files{"ci/c/d.toml": "", "later/x": script, "pkg/b/mise.toml": "", "pkg/c/mise-tasks/x": script, "pkg/mise.toml": ""},
			ignores:  fixture.Files{"pkg/a/src/x.go": "", "pkg/b/main.go": "x"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tc.files)
			w.Env["MISE_ENV"] = tc.env
			config := w.mustLoad()
			if diff := cmp.Diff(tc.want, w.paths(config)); diff != "" {
				t.Error(diff)
			}
			w.write(tc.ignores)
			if !w.watch.Unchanged() {
				t.Error("files that define nothing changed the watch")
			}
			for untrusts, files := range map[bool]fixture.Files{true: tc.untrusts, false: tc.notices} {
				for path, content := range files {
					w.write(fixture.Files{path: content})
					if w.watch.Unchanged() {
						t.Errorf("writing %s went unnoticed", path)
					}
					before := digest(config)
					config = w.mustLoad()
					if (digest(config) != before) != untrusts {
						t.Errorf("writing %s: the digest changed is %t", path, !untrusts)
					}
				}
			}
		})
	}
}

func TestMakingAFileExecutableAddsATask(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"mise.toml": "", "mise-tasks/x": "true\n"})
	before := w.mustLoad()
	if err := os.Chmod(filepath.Join(w.Root, "mise-tasks/x"), 0o755); err != nil {
		t.Fatal(err)
	}
	if w.watch.Unchanged() || digest(w.mustLoad()) == digest(before) {
		t.Error("chmod went unnoticed")
	}
}

func TestTasksRunTheBytesThatWereLoaded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"real.just": "j:\n  @echo old\n", "mise-tasks/m": script + "echo old\n"})
	w.link("justfile", "real.just")
	config := w.mustLoad()
	w.write(fixture.Files{"real.just": "j:\n  @echo new\n", "mise-tasks/m": script + "echo new\n"})
	w.wantOutput(config, "old\n", "j")
	w.wantOutput(config, "old\n", "m")
}

func TestRemovedParentConfigLeavesNoTrace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": "[tasks]\nm = 'echo ${A:-none}'\n", "../mise.toml": "env.A = 'shared'", "../mise.local.toml": "env.A = 'local'",
	})
	for _, step := range [][2]string{{"local\n", "../mise.local.toml"}, {"shared\n", "../mise.toml"}, {"none\n", "mise.toml"}} {
		w.wantOutput(w.mustLoad(), step[0], "m")
		if err := os.Remove(filepath.Join(w.Root, step[1])); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGlobalConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml":                    "[tasks]\nm = 'echo $A$B'\n",
		"../../dotfiles/config.toml":   "env.A = 'a'",
		"../../dotfiles/tasks/mine":    script + "echo mine",
		"../../dotfiles/elsewhere":     "env.B = 'b'",
		"../../.config/something.else": "",
	})
	w.link("../../.config/mise", "../dotfiles")
	w.link("../../dotfiles/conf.d/b.toml", "../elsewhere")
	config := w.mustLoad()
	w.wantOutput(config, "ab\n", "m")
	w.wantOutput(config, "mine\n", "mine")

	// Where tasks can write it, it is config like any other.
	w.write(fixture.Files{"global.toml": "env.B = 'c'"})
	w.link("../../dotfiles/conf.d/b.toml", filepath.Join(w.Root, "global.toml"))
	before := w.mustLoad()
	w.wantOutput(before, "ac\n", "m")
	w.write(fixture.Files{"global.toml": "env.B = 'd'"})
	if digest(w.mustLoad()) == digest(before) {
		t.Error("an edit to global config inside the project needs no trust")
	}
}

func TestConfigOutsideTheProjectRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"../common/justfile": "import 'more.just'", "more.just": "j:\n  @echo j\n",
		"../common/tasks/m": script + "echo m", "../common/mise.toml": "task_config.includes = ['../common/tasks']",
	})
	w.link("justfile", "../common/justfile")
	w.link("mise.toml", "../common/mise.toml")
	config := w.evaluate(w.mustLoad())
	w.wantOutput(config, "j\n", "j")
	w.wantOutput(config, "m\n", "m")
}

func TestLinkedParentConfig(t *testing.T) {
	t.Parallel()
	for _, above := range []fixture.Files{{"../.git/HEAD": "ref: refs/heads/main", "../.git/objects/x": "", "../.git/refs/x": ""}, {}} {
		above["../common.toml"] = "[tasks]\nm = 'echo m'"
		w := newWorld(t, above)
		w.link("../mise.toml", "common.toml")
		w.wantOutput(w.mustLoad(), "m\n", "m")
	}
}

func TestPrivateFilesAreNotEchoed(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	for name, tc := range map[string]struct {
		files fixture.Files
		link  string // to the private file
	}{
		"import":                 {files: fixture.Files{"../../key": "-- " + secret, "justfile": "import '~/key'\n"}},
		"linked justfile":        {files: fixture.Files{"../../key": "-- " + secret}, link: "justfile"},
		"description":            {files: fixture.Files{"../../key": "# " + secret + "\na b='" + secret + "':\n", "justfile": "mod m '../../key'\n"}},
		"linked config":          {files: fixture.Files{"../../key": "-- " + secret}, link: "mise.toml"},
		"linked parent":          {files: fixture.Files{"../../key": "-- " + secret}, link: "../mise.toml"},
		"include":                {files: fixture.Files{"../../key.toml": "[a]\ndescription = '" + secret + "'", "mise.toml": "task_config.includes = ['~/key.toml']"}},
		"imported global config": {files: fixture.Files{"../../.config/mise/config.toml": "env.key = '" + secret + "'", "justfile": "import '~/.config/mise/config.toml'"}},
		"included global config": {files: fixture.Files{
			"../../.config/mise/config.toml": "env = { key = '" + secret + "' }", "mise.toml": "task_config.includes = ['~/.config/mise/config.toml']",
		}},
		"linked file task": {files: fixture.Files{"../../key": script + "#MISE description='" + secret + "'"}, link: "mise-tasks/a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tc.files)
			if tc.link != "" {
				w.link(tc.link, filepath.Join(w.home, "key"))
			}
			shows := func(config *runner.Config) bool {
				catalog, _ := json.Marshal(config.Catalog)
				return strings.Contains(string(catalog), secret)
			}
			config := w.load()
			if shows(config) || !slices.ContainsFunc(config.Files, func(f runner.File) bool { return f.Foreign && filepath.IsAbs(f.Path) }) {
				t.Errorf("before trust: %+v, %v, files %q", config.Catalog, problemOf(config), w.paths(config))
			}
			var stdout, stderr string
			call, err := mise.Call(config, true, "tasks", "ls", "--json")
			if err == nil {
				stdout, stderr, _, err = w.start(t.Context(), call, false)
			}
			if strings.Contains(fmt.Sprint(stdout, stderr, err), secret) || wire.Is(err, wire.Internal) {
				t.Errorf("safe mode: %q, %q, %v", stdout, stderr, err)
			}
			if trusted := w.evaluate(config); !shows(trusted) {
				t.Errorf("after trust nothing is withheld, but got %+v, %v", trusted.Catalog, problemOf(trusted))
			}
		})
	}
}

// Data files need no trust, so they must be no way out of the project.
func TestDataFilesDoNotReachTheHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"../../.env": "KEY=secret\n", "../../key": "KEY=secret\n",
		"justfile":  "set dotenv-load\nj:\n  @echo ${KEY:-none}\n",
		"mise.toml": "[env]\n_.file = ['.env', '~/key']\n[tasks]\nm = 'echo ${KEY:-none}'\n",
	})
	w.link(".env", "../../key")
	config := w.mustLoad()
	w.wantOutput(config, "none\n", "j")
	w.wantOutput(config, "none\n", "m")
}

func TestProblems(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files fixture.Files
		says  string
	}{
		"broken justfile":            {fixture.Files{"justfile": "a: b\n"}, "unknown dependency `b`"},
		"two justfiles":              {fixture.Files{"justfile": "", "Justfile": ""}, "Justfile, justfile"},
		"circular import":            {fixture.Files{"justfile": "import 'a'\n", "a": "mod b 'justfile'\n"}, "circular"},
		"import by variable":         {fixture.Files{"justfile": "import? x'${X:-a}.just'\n"}, "write the path out"},
		"import from /proc":          {fixture.Files{"justfile": "import '/proc/self/environ'\n"}, "not a config file"},
		"optional import by escape":  {fixture.Files{"justfile": `import? "\u{61}"`}, "cannot read"},
		"import that we miss":        {fixture.Files{"justfile": `import "\u{61}"`, "a": "x:\n"}, "cannot find"},
		"optional import over lines": {fixture.Files{"justfile": "import? '''\n  a\n  b\n'''\n", "a\nb\n": "x:\n"}, "cannot read"},
		"broken mise.toml":           {fixture.Files{"mise.toml": "[tasks\n"}, "mise 2026."},
		"computed source":            {fixture.Files{"mise.toml": "env._.source = \"{{exec(command='echo x')}}\"\n"}, "write the path out"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tc.files)
			config := w.load()
			if problem := problemOf(config); problem == nil || problem.Code != wire.InvalidConfig || !strings.Contains(problem.Message, tc.says) {
				t.Errorf("got %+v, want it to say %q", problem, tc.says)
			}
			if _, err := w.evaluate(config).Command([]string{config.Catalog.Runners[0].Name}); !wire.Is(err, wire.InvalidConfig) {
				t.Errorf("Command: %v", err)
			}
		})
	}
}

func TestOneBrokenRunnerLeavesTheOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"justfile": "j:\n  @echo ok\n", "mise.toml": "[tasks\n"})
	w.wantOutput(w.load(), "ok\n", "j")
}

func TestIsRoot(t *testing.T) {
	for path, want := range map[string]bool{
		"JUSTFILE": true, "mise.local.toml": true, ".config/mise/config.toml": true, ".tool-versions": true, ".mise/tasks/a": true,
		"mise/README.md": false, "sub/justfile": false, "home/.config/mise/config.toml": false, "home/.config/mise/tasks/a": false,
	} {
		dir := t.TempDir()
		fixture.Write(t, dir, fixture.Files{path: ""})
		t.Setenv("HOME", filepath.Join(dir, "home"))
		if strings.HasPrefix(path, "home/") {
			dir = filepath.Join(dir, "home")
		}
		if got := builtin.Runners().IsRoot(new(files.Watch), dir); got != want {
			t.Errorf("with %s: got %t", path, got)
		}
	}
}
