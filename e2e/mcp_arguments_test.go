package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
	want := []wire.Recipe{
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
