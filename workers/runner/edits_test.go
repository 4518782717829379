package runner_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// An edit is a change to a project after which its task "t" prints "edited", and did not before.
type edit struct {
	files, edit fixture.Files
	newest      bool   // the oldest runners lack the form
	task        string // if it is not "t"
}

// needsReview checks that the edit does change what the real runner runs, that the watch notices
// it, and that the files to trust differ afterwards.
func (e edit) needsReview(t *testing.T) {
	t.Parallel()
	w := newWorld(t, e.files)
	if e.newest {
		w.use(fixture.Newest)
	}
	if e.task == "" {
		e.task = "t"
	}
	before := w.mustLoad()
	if stdout, stderr, code := w.run(before, e.task); code != 0 || strings.Contains(stdout, "edited") {
		t.Fatalf("before the edit: %q, %q, exit code %d", stdout, stderr, code)
	}
	w.write(e.edit)
	if w.watch.Unchanged() {
		t.Error("the edit went unnoticed")
	}
	after := w.mustLoad()
	if digest(after) == digest(before) {
		t.Errorf("the edit needs no review: %q", w.paths(after))
	}
	if stdout, stderr, _ := w.run(after, e.task); !strings.Contains(stdout, "edited") {
		t.Errorf("the edit changed nothing, so this case shows nothing: %q, %q", stdout, stderr)
	}
}

func with(files, more fixture.Files) fixture.Files {
	all := maps.Clone(files)
	maps.Copy(all, more)
	return all
}

func TestEditsToJustConfigNeedReview(t *testing.T) {
	t.Parallel()
	for name, e := range map[string]edit{
		"optional import below a format string": {
			files: fixture.Files{"justfile": "name := 'a'\n" +
				`x := f"{{ replace(name, "'", "") }}"` + "\nimport? 'local.just'\nt:\n  @echo ${A:-}\n"},
			edit:   fixture.Files{"local.just": "export A := 'edited'\n"},
			newest: true,
		},
		"optional import after a line continuation": {
			files: fixture.Files{"justfile": "\\\n  import ? \\\n  '''local.just'''\nt:\n  @echo ${A:-}\n"},
			edit:  fixture.Files{"local.just": "export A := 'edited'\n"},
		},
	} {
		t.Run(name, e.needsReview)
	}
}

func TestEditsToMiseConfigNeedReview(t *testing.T) {
	t.Parallel()
	const (
		echo     = "run = 'echo $A'\n"
		source   = "env._.source = 'env.sh'\n"
		edited   = "export A=edited\n"
		monorepo = "monorepo_root = true\n[settings]\nexperimental = true\n[monorepo]\nconfig_roots = ['web']\n"
		program  = "#!/bin/sh\necho edited\n"
	)
	for name, e := range map[string]edit{
		"source of an included file": {
			files: fixture.Files{"mise.toml": "task_config.includes = ['tasks/a.toml']", "tasks/a.toml": "[t]\n" + source + echo, "tasks/env.sh": ""},
			edit:  fixture.Files{"tasks/env.sh": edited},
		},
		"source of a script in a subfolder": {
			files: fixture.Files{"mise-tasks/db/t": script + "# MISE_ENV=ci mise run t\n#MISE env._.source='{{config_root}}/env.sh'\necho $A"},
			edit:  fixture.Files{"mise-tasks/db/env.sh": edited},
			task:  "db:t",
		},
		"source of a template, from the task that extends it": {
			files: fixture.Files{
				"mise.toml":     monorepo + "[task_templates.base]\n" + source,
				"web/mise.toml": "[tasks.t]\nextends = 'base'\n" + echo,
			},
			edit: fixture.Files{"web/env.sh": edited},
			task: "//web:t",
		},
		"source of a monorepo's defaults": {
			files: fixture.Files{"mise.toml": monorepo + "[monorepo.task_defaults.t]\n" + source, "web/mise.toml": "[tasks.t]\n" + echo, "web/env.sh": ""},
			edit:  fixture.Files{"web/env.sh": edited},
			task:  "//web:t",
		},
		"source by a var that stronger config sets": {
			files: fixture.Files{
				"mise.toml":       "vars.f = 'a.sh'\nenv._.source = '{{vars.f}}'\n[tasks.t]\n" + echo,
				"mise.local.toml": "vars.f = 'b.sh'",
			},
			edit: fixture.Files{"b.sh": edited},
		},
		"source of the global config, in the project": {
			files: fixture.Files{"../../.config/mise/config.toml": "env._.source = '{{cwd}}/env.sh'", "mise.toml": "[tasks.t]\n" + echo},
			edit:  fixture.Files{"env.sh": edited},
		},
		"source of a folder in conf.d": {
			files:  fixture.Files{".mise/conf.d/web/mise.toml": source + "[tasks.t]\n" + echo, ".mise/conf.d/web/env.sh": ""},
			edit:   fixture.Files{".mise/conf.d/web/env.sh": edited},
			newest: true,
		},
		"new folder in conf.d": {
			files:  fixture.Files{"mise.toml": "[tasks.t]\n" + echo, "mise/conf.d/web/README": ""},
			edit:   fixture.Files{"mise/conf.d/web/mise.local.toml": "env.A = 'edited'"},
			newest: true,
		},
		"new task in a folder in conf.d": {
			files:  fixture.Files{".config/mise/conf.d/web/mise.toml": "tasks.'x:a' = 'true'\ntasks.t.depends = ['x:*']"},
			edit:   fixture.Files{".config/mise/conf.d/web/mise-tasks/x/b": program},
			newest: true,
		},
		"usage include": {
			files: fixture.Files{
				"mise.toml": "[tasks.t]\nusage = 'include file=\"{{config_root}}/a.kdl\"'\nrun = 'echo $usage_x'",
				"a.kdl":     `include file="more/b.kdl"`, "more/b.kdl": `arg "[x]"`,
			},
			edit: fixture.Files{"more/b.kdl": `arg "[x]" default="edited"`},
		},
		"usage include beside a script": {
			files:  fixture.Files{"mise-tasks/t": script + "#USAGE include file=\"a.kdl\"\necho $usage_x", "mise-tasks/a.kdl": `arg "[x]"`},
			edit:   fixture.Files{"mise-tasks/a.kdl": `arg "[x]" default="edited"`},
			newest: true,
		},
		"usage include by a variable": {
			files:  fixture.Files{"mise-tasks/t": script + "#USAGE include file=\"$MISE_CONFIG_ROOT/a.kdl\"\necho $usage_x", "a.kdl": `arg "[x]"`},
			edit:   fixture.Files{"a.kdl": `arg "[x]" default="edited"`},
			newest: true,
		},
		"version file with a path": {
			files: fixture.Files{
				"mise.toml":     "settings.idiomatic_version_file_enable_tools = ['node']\ntasks.t = 'node -v || true'",
				".nvmrc":        "system\n",
				"mine/bin/node": program,
			},
			edit: fixture.Files{".nvmrc": "vpath:./mine\n"},
		},
	} {
		t.Run(name, e.needsReview)
	}
}

func TestDotenvEditsThatSteerNeedReview(t *testing.T) {
	t.Parallel()
	const (
		bashRecipe = "set shell := ['bash', '-c']\nt:\n  @true\n"
		bashTask   = "[tasks.t]\nshell = 'bash -c'\nrun = 'true'\n"
		hook       = "BASH_ENV=hook\n"
		injected   = "PORT=\"1; echo edited\"\n"
	)
	files := fixture.Files{"hook": "echo edited", "sub/hook": "echo edited", ".env": "PORT=1\n"}
	just := func(justfile string) fixture.Files { return with(files, fixture.Files{"justfile": justfile}) }
	mise := func(config string) fixture.Files { return with(files, fixture.Files{"mise.toml": config}) }
	for name, e := range map[string]edit{
		"working-directory": {files: just("set dotenv-load\nset working-directory := 'sub'\n" + bashRecipe), edit: fixture.Files{".env": hook}},
		"second of a list": {
			files: just("set unstable\nset lists\nset dotenv-filename := ['.env', '.env.local']\n" + bashRecipe),
			edit:  fixture.Files{".env.local": hook}, newest: true,
		},
		"second of a list of paths": {
			files: just("set unstable\nset lists\nset dotenv-path := ['.env', 'sub/b']\n" + bashRecipe),
			edit:  fixture.Files{"sub/b": hook}, newest: true,
		},
		"dotenv-command": {files: just("set dotenv-command := 'cat .env'\n" + bashRecipe), edit: fixture.Files{".env": hook}, newest: true},
		"elsewhere in the repository": {
			files: with(just("set dotenv-path := '../shared/.env'\n"+bashRecipe), fixture.Files{
				"../shared/.env": "", "../.git/HEAD": "ref: refs/heads/main\n", "../.git/objects/.keep": "", "../.git/refs/.keep": "",
			}),
			edit: fixture.Files{"../shared/.env": hook},
		},
		"templated name": {
			files: mise("env._.file = \".env.{{ get_env(name='STAGE', default='dev') }}\"\n" + bashTask),
			edit:  fixture.Files{".env.dev": hook},
		},
		"of an included file": {
			files: with(mise("task_config.includes = ['sub/a.toml']"), fixture.Files{"sub/a.toml": "[t]\nenv._.file = '.env'\nshell = 'bash -c'\nrun = 'true'"}),
			edit:  fixture.Files{"sub/.env": hook},
		},
		"env_file of the global config": {
			files: with(mise(bashTask), fixture.Files{"../../.config/mise/config.toml": "settings.env_file = '.env'"}),
			edit:  fixture.Files{".env": hook},
		},
		"escaped name in JSON": {files: mise("env._.file = 'e.json'\n" + bashTask), edit: fixture.Files{"e.json": `{"\u0042ASH_ENV": "hook"}`}},
		"pasted by just":       {files: just("set dotenv-load\nport := env(\"PORT\")\nt:\n  @echo {{port}}\n"), edit: fixture.Files{".env": injected}},
		"pasted by a computed name": {
			files: just("set dotenv-load\nt:\n  @echo {{env('PO' + 'RT')}}\n"),
			edit:  fixture.Files{".env": "PORT='$(echo edi)ted'"},
		},
		"pasted through a backtick": {files: just("set dotenv-load\np := `echo \"$PORT\"`\nt:\n  @echo {{p}}\n"), edit: fixture.Files{".env": injected}},
		"pasted through another variable": {
			files: just("set dotenv-load\nt:\n  @echo {{env('PORT')}}\n"),
			edit:  fixture.Files{".env": "A='1; echo edited'\r\nPORT=${A}\r\n"},
		},
		"pasted over two lines": {
			files: just("set dotenv-load\nt:\n  @echo {{env('PORT')}}\n"),
			edit:  fixture.Files{".env": "PORT='1\necho edited'\n"},
		},
		"pasted by mise": {files: mise("env._.file = '.env'\ntasks.t = 'echo {{env.PORT}}'"), edit: fixture.Files{".env": injected}},
		"pasted through mise's env": {
			files: mise("env = { _.file = '.env', A = '$PORT', B = { value = 'x${A}' } }\ntasks.t = 'echo {{env.B}}'"),
			edit:  fixture.Files{".env": injected},
		},
		"pasted through a sourced script": {
			files: with(mise("env = [{ _.file = '.env' }, { _.source = 'e.sh' }]\ntasks.t = 'echo {{env.B}}'"), fixture.Files{"e.sh": `export B="http://"${PORT}`}),
			edit:  fixture.Files{".env": injected},
		},
		"pasted through a long string": {
			files: mise("tasks.t = 'echo {{env.B}}'\n[env]\n_.file = '.env'\nB = \"\"\"x $PORT\"\"\""),
			edit:  fixture.Files{".env": injected},
		},
		"pasted as an argument": {
			files: mise("env._.file = '.env'\n[tasks.t]\nusage = 'arg \"[p]\" env=\"PORT\"'\nrun = 'echo {{usage.p}}'"),
			edit:  fixture.Files{".env": injected}, newest: true,
		},
		"pasted with all of env": {
			files: mise("env._.file = '.env'\ntasks.t = 'echo {% for k, v in env %}{% if k == \"PO\" ~ \"RT\" %}{{v}}{% endif %}{% endfor %}'"),
			edit:  fixture.Files{".env": injected},
		},
		"pasted through another file": {
			files: with(just("set dotenv-command := 'cat .env b.env'\nt:\n  @echo {{env('B')}}\n"), fixture.Files{"b.env": `B="http://"${PORT}`}),
			edit:  fixture.Files{".env": injected}, newest: true,
		},
		"pasted by a command in a variable": {files: just("set dotenv-load\nc := 'echo $PORT'\nt:\n  @echo {{shell(c)}}\n"), edit: fixture.Files{".env": injected}},
		"pasted from YAML": {
			files: with(mise("env._.file = 'e.yaml'\ntasks.t = \"echo {{env[\\\"PORT\\\"]}}\""), fixture.Files{"e.yaml": "PORT: '1'"}),
			edit:  fixture.Files{"e.yaml": "PORT: a\n  ; echo edited\n"},
		},
	} {
		t.Run(name, e.needsReview)
	}
}

func TestOrdinaryDotenvEditsNeedNoReview(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"justfile":  "set dotenv-load\n# Set `$URL` first.\nj:\n  @echo {{env('PORT', '')}} \"$URL\"\n",
		"mise.toml": "redactions = ['URL']\nenv._.file = '.env'\ntasks.m = 'echo {{env.NAME}} \"$URL\"'",
		".env":      "NAME=a\n", "mise-tasks/f": script + "#MISE description='Needs URL'\necho \"$URL\"",
	})
	before := w.mustLoad()
	w.write(fixture.Files{".env": "export PORT=80 # it's the web's\r\nNAME=\"José, a b\"\nURL='db://u:p$@h?a=1&b=2'\nDATA_PATH=/srv\nKEY='a&b'\nDSN=db://${KEY}\n"})
	after := w.mustLoad()
	if digest(after) != digest(before) {
		t.Errorf("the edit needs a review: %q", w.paths(after))
	}
	w.wantOutput(after, "80 db://u:p$@h?a=1&b=2\n", "j")
}

func TestDotenvEditsNeedNoReviewIfNoTemplateReadsTheEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml": "env = { _.file = '.env', URL = 'db://$KEY' }\n[tasks.t]\n" + usage + "run = 'echo {{config_root}} {{usage.a}}'",
		".env":      "KEY=a\n",
	})
	before := digest(w.mustLoad())
	w.write(fixture.Files{".env": "KEY='a&b$'\n"})
	if after := w.mustLoad(); digest(after) != before {
		t.Errorf("the edit needs a review: %q", w.paths(after))
	}
}
