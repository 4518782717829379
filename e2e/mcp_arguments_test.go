package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestParametersAreListedAndBound(t *testing.T) {
	w := trustedWorld(t, files{
		"justfile": "alias b := build\nfirst:\n    @cat; echo first\n# Builds it\n[arg('level', long)]\n[arg('fast', long, value='yes')]\n" +
			recipes("build target mode='debug' level='1' fast='no' *rest: first\n@echo {{target}} {{mode}} {{level}} {{fast}} {{rest}}"),
		"mise.toml": `
env.FROM_CONFIG = 'config'
tasks.loose.run = 'echo $FROM_CONFIG'
[tasks.ship]
usage = '''
arg "<where>" help="The stage" { choices "test" "live"; }
flag "--force"
flag "--note <note>" default="none"
'''
run = 'echo "$usage_where ${usage_force:-false} $usage_note"'
`,
	})
	a := w.agent()
	want := []wire.ListedTask{
		{Name: "build", Description: "Builds it", Runner: "just", Groups: []string{"allow-agent"}, Aliases: []string{"b"}, Parameters: []wire.Input{
			{Name: "target", Required: true}, {Name: "mode", Default: new("debug")}, {Name: "level", Default: new("1"), Flag: "--level"},
			{Name: "fast", Flag: "--fast", Switch: true}, {Name: "rest", Variadic: true},
		}},
		{Name: "loose", Runner: "mise", Groups: []string{}, Parameters: []wire.Input{}},
		{Name: "ship", Runner: "mise", Groups: []string{}, Parameters: []wire.Input{
			{Name: "force", Flag: "--force", Switch: true}, {Name: "note", Flag: "--note", Default: new("none")},
			{Name: "where", Help: "The stage", Required: true, Choices: []string{"test", "live"}},
		}},
	}
	if diff := cmp.Diff(want, a.taskList(nil).Recipes); diff != "" {
		t.Error(diff)
	}
	a.wantStdout("first\napp debug 1 no\n", "run_task", args{"task": "b", "args": []string{"app"}})
	a.wantStdout("first\napp release 2 yes -v\n", "run_task", args{"task": "build", "args": []any{"--level", 2, "app", "--fast", "release", "-v"}})
	a.wantStdout("first\napp debug 3 yes x y\n", "run", args{"task_name": "build", "args": args{"target": "app", "level": 3, "fast": true, "rest": []string{"x", "y"}}})
	a.wantStdout("live true a; b\n", "run", args{"task_name": "ship", "args": args{"where": "live", "force": "true", "note": "a; b"}})
	a.wantStdout("config --help\n", "run", args{"task_name": "loose", "args": args{"args": "--help"}})

	for _, wrong := range []args{{}, {"target": "a", "unknown": "b"}, {"target": []string{"a", "b"}}, {"target": "a\nb"}, {"target": "a\rb"}, {"target": "a\x00"}} {
		contains(t, a.refused(wire.InvalidArgument, "run", args{"task_name": "build", "args": wrong}).text, "Usage: build target")
	}
	contains(t, a.refused(wire.InvalidArgument, "run_task", args{"task": "ship", "args": []string{"moon"}}).text, "test, live")
	a.refused(wire.InvalidArgument, "run_task", args{"task": "loose", "args": []string{strings.Repeat("a", 127<<10+1)}})
}

func TestParametersContentArrivesUnchanged(t *testing.T) {
	w := trustedWorld(t, files{
		"justfile":  recipes(`keep:` + "\n" + `@printf %s "$TASK_MCP_CONTENT_MY_BODY" >kept`),
		"mise.toml": `tasks.save.run = 'printf %s "$TASK_MCP_CONTENT_MY_BODY" >kept'`,
	})
	a := w.agent()
	const text = "line one\r\n\t'two' \"three\" $(touch x) `touch x` {{ x }} \\n é 日本 🙂\n\n"
	largest := strings.Repeat("a", 128<<10-len("TASK_MCP_CONTENT_MY_BODY=")-1)
	for _, task := range []string{"keep", "save"} {
		for _, value := range []string{largest, text} {
			got := a.must("run", args{"task_name": task, "content": args{"my_Body": value}})
			if w.read("kept") != value || got.Content != nil {
				t.Errorf("%s got %.100q: %s", task, w.read("kept"), got.structured)
			}
			if logged := a.must("logs", args{"task_id": got.ID}); logged.size > 8000 || value == text && logged.Content["my_Body"] != text {
				t.Errorf("logs must show the content, in 8000 bytes and not %d: %.300s", logged.size, logged.structured)
			}
		}
	}
	contains(t, a.refused(wire.InvalidContentKey, "run", args{"task_name": "keep", "content": args{"my-body": ""}}).text, "my-body", "[A-Za-z][A-Za-z0-9_]*")
	a.refused(wire.InvalidContentKey, "run", args{"task_name": "keep", "content": args{"body": "", "BODY": ""}})
	a.refused(wire.InvalidContent, "run", args{"task_name": "keep", "content": args{"body": "\x00"}})
	a.refused(wire.InvalidContent, "run", args{"task_name": "keep", "content": args{"my_body": largest + "a"}})
	if n := len(w.history()); n != 4 || w.exists("x") {
		t.Errorf("%d executions", n)
	}
}

// pastingProject has tasks whose quoting only the runner's own expansion can tell.
var pastingProject = files{
	"say":           "#!/bin/sh\nprintf '[%s]' \"$@\"\n",
	"runclerk.toml": "project = 'shop'\n[tasks.moody]\nenv = ['MOOD']\n",
	"justfile": "msg := `printf %s \"${TASK_MCP_CONTENT_MSG:-}\"`\n" + recipes(
		"echoed:\n@echo \"{{msg}}\"",
		"located a:\n@{{justfile_directory()}}/say {{quote(a)}}",
		"coloured a:\n@./say {{GREEN}} {{quote(a)}}",
		"moody a:\n@./say {{ if env('MOOD', '') == '' { quote(a) } else { a } }}",
	),
	"mise.toml": `
tasks.list = { usage = 'arg "<files>" var=#true', run = 'echo "{{usage.files}}"' }
tasks.quiet = { usage = 'arg "<a>"', quiet = true, run = '{{config_root}}/say {{usage.a | quote}}' }
`,
}

func wantArgumentsToStayText(t *testing.T, w *world) {
	a := w.agent()
	a.refused(wire.UnsafeArgument, "run_task", args{"task": "list", "args": []string{"a; touch MARK; echo b"}})
	a.refused(wire.UnsafeArgument, "run", args{"task_name": "echoed", "content": args{"msg": "$(touch MARK)"}})
	w.with("MOOD=careless").fails("outside any quotes", "run", "moody", "a; touch MARK")
	if n := len(w.history()); n != 0 || w.exists("MARK") {
		t.Errorf("a refused value ran, or %d executions were recorded", n)
	}
	for _, task := range []string{"located", "moody", "quiet"} {
		a.wantStdout("[two words]", "run_task", args{"task": task, "args": []string{"two words"}})
	}
	a.wantStdout("[][two words]", "run_task", args{"task": "coloured", "args": []string{"two words"}})
}

func TestArgumentsStayTextOnALaptop(t *testing.T) {
	wantArgumentsToStayText(t, trustedWorld(t, pastingProject))
}

func TestArgumentsStayTextOnATeamServer(t *testing.T) {
	c := newCrew(t, pastingProject)
	c.worker("one")
	c.bob.trust()
	wantArgumentsToStayText(t, c.alice.world)
}

func TestArgumentsAreCheckedAgainAtTheStart(t *testing.T) {
	w := trustedWorld(t, files{
		".gitignore": "raw\n",
		"justfile":   "[confirm]\n" + recipes("say a:\n@echo {{ if path_exists('raw') == 'true' { a } else { quote(a) } }}"),
	})
	w.commit()
	id := w.detach("say", "a; touch MARK")
	w.write(files{"raw": ""})
	w.must("approve", "--yes", id)
	contains(t, w.await(id, events.Rejected).Reason, "outside any quotes")
	if w.exists("MARK") {
		t.Error("the value ran")
	}
}

func TestStarterRecipesTakeAnyWords(t *testing.T) {
	manual, err := os.ReadFile("../docs/execution-model.md")
	check(t, err)
	_, example, _ := strings.Cut(string(manual), "```just\n")
	example, _, _ = strings.Cut(example, "```")
	const printer = "#!/bin/sh\nprintf '[%s]' \"$@\"\n"
	w := newWorld(t, files{"../bin/go": printer, "../bin/cargo": printer, "../bin/npx": printer, "../manual/justfile": example})
	w = w.with("PATH=" + w.path("../bin") + ":" + binDir + ":/usr/bin:/bin")
	for _, kind := range []string{"go", "rust", "vite-react", "manual"} {
		w.write(files{"../" + kind + "/runclerk.toml": ""})
		project := w.in("../" + kind)
		project.commit()
		if kind != "manual" {
			project.agent().must("init", args{"project_type": kind})
		}
		project.trust()
		if got := project.must("run", "test", "-run", "A|B", "two words"); !strings.HasSuffix(got, "[-run][A|B][two words]") {
			t.Errorf("%s: the program got %s", kind, got)
		}
	}
}
