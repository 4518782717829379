package mise_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/redact"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

// must turns a result with an error into a test's failure: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func TestAgreesWithMiseMCP(t *testing.T) {
	w := newWorld(t, fixture.Files{
		"../.config/mise/config.toml": "[env]\nGLOBAL = 'g'\n[tasks.everywhere]\nrun = 'true'\n",
		"mise.local.toml":             "[env]\nLOCAL = 'l'\n[tasks.b]\ndescription = 'amended'\n",
		".env":                        "FROM_FILE=f\n",
		"mise-tasks/script":           "#!/bin/sh\n#MISE description='a file task'\n#USAGE arg '<name>'\n",
		"mise.toml": `
[tools]
"http:hello" = [{ version = "2", TOOL }, { version = "1.2", TOOL }]
"http:other" = { version = "2.0.0", TOOL }
"http:absent" = { version = "1.1.0", TOOL }
[env]
PLAIN = "<é> \"quoted\"\nsecond line"
MADE = "{{ exec(command='echo made') }}-{{ config_root }}"
UNSET = false
_.file = ".env"
_.path = "bin"
[tasks.a]
description = "uses {{ env.MADE }}"
run = ["echo {{ env.PLAIN }}", { task = "b" }]
env = { X = "{{ env.PLAIN }}", Y = false }
depends = ["b x", { task = "c", args = ["1"], env = { Q = "1" } }, "FOO=1 b"]
depends_post = ["c"]
wait_for = [["c", "1"]]
sources = ["*.go"]
dir = "sub"
tools = { "http:hello" = "1.2" }
silent = "stdout"
[tasks.b]
run = "echo b"
outputs = ["out"]
shell = "bash -c"
alias = "bb"
usage = 'flag "--fast"'
quiet = true
[tasks.c]
run = "echo c"
hide = true
raw = true
`,
	})
	w.userRuns("install", "http:hello", "http:other@1.1.0")
	ctx, cfg := t.Context(), w.load()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session := must(client.Connect(ctx, &mcp.CommandTransport{Command: w.realMise("mcp")}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-03-26"}))(t)
	defer session.Close()
	same := func(what string, theirs, ours any) {
		t.Helper()
		if diff := cmp.Diff(theirs, parse(t, string(must(json.Marshal(ours))(t)))); diff != "" {
			t.Errorf("%s (-mise +ours):\n%s", what, diff)
		}
	}
	read := func(view wire.MiseView) any {
		return parse(t, must(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "mise://" + string(view)}))(t).Contents[0].Text)
	}
	same("tools", read(wire.ViewTools), must(mise.Tools(ctx, w.Host, cfg, false, false))(t))
	same("all tools", read(wire.ViewAllTools), must(mise.Tools(ctx, w.Host, cfg, false, true))(t))
	same("env", read(wire.ViewEnv), must(mise.Env(ctx, w.Host, cfg, false))(t))
	same("config", read(wire.ViewConfig), must(mise.Config(ctx, w.Host, cfg, false))(t))

	tasks := read(wire.ViewTasks).([]any)
	for _, task := range tasks {
		task.(map[string]any)["env"] = []any{}
	}
	tasks[0].(map[string]any)["env"] = []any{"X={{ env.PLAIN }}", "unset Y"}
	same("tasks", tasks, must(mise.Tasks(ctx, w.Host, cfg, false))(t))

	before := w.execs.Load()
	for _, hidden := range []bool{false, true} {
		result := must(session.CallTool(ctx, &mcp.CallToolParams{Name: "list_commands", Arguments: map[string]bool{"include_hidden": hidden}}))(t)
		theirs := parse(t, result.Content[0].(*mcp.TextContent).Text)
		for _, command := range theirs.(map[string]any)["commands"].([]any) {
			if command := command.(map[string]any); command["effect"] == nil {
				delete(command, "effect")
			}
		}
		same(fmt.Sprint("commands, hidden ", hidden), theirs, must(mise.Commands(ctx, w.Host, cfg, hidden))(t))
	}
	if asked := w.execs.Load() - before; asked != 1 {
		t.Errorf("mise was asked for its commands %d times", asked)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	w := newWorld(t, fixture.Files{".env": "FILED=hunter1\n", "mise.toml": `
redactions = ["KEY_*"]
[env]
MARKED = { value = "hunter2", redact = true }
KEY_A = "hunter3"
POLICY = "hunter4"
DERIVED = "db://me:{{ env.MARKED }}@{{ env.POLICY }}"
OPEN = "open"
_.file = { path = ".env", redact = true }
[tasks.a]
description = "with {{ env.MARKED }}"
dir = "{{ env.KEY_A }}"
sources = ["{{ env.FILED }}"]
outputs = ["{{ env.POLICY }}"]
depends = ["b {{ env.MARKED }}"]
run = "true"
[tasks.b]
run = "true"
`})
	cfg, mask := w.load(), redact.Mask
	want := wire.Env{"MARKED": mask, "KEY_A": mask, "POLICY": mask, "FILED": mask, "DERIVED": "db://me:" + mask + "@" + mask, "OPEN": "open"}
	if diff := cmp.Diff(want, must(mise.Env(t.Context(), w.Host, cfg, false, "POLICY", "NOT_SET"))(t)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	tasks := string(must(json.Marshal(must(mise.Tasks(t.Context(), w.Host, cfg, false, "POLICY"))(t)))(t))
	if strings.Contains(tasks, "hunter") || !strings.Contains(tasks, "with "+mask) {
		t.Errorf("got %s", tasks)
	}
}

func TestSafeModeRunsNoProjectCode(t *testing.T) {
	const description = "{{ exec(command='echo ran | tr a-z A-Z') }}"
	w := newWorld(t, fixture.Files{"set.sh": "export SOURCED=RAN\n", "mise.toml": `
[tools]
"http:hello" = { version = "latest", TOOL }
[env]
PLAIN = "value"
_.source = "set.sh"
[tasks.a]
description = "` + description + `"
run = "true"
`})
	ctx, cfg := t.Context(), w.load()
	for safe, want := range map[bool]string{true: description, false: "RAN"} {
		if tasks := must(mise.Tasks(ctx, w.Host, cfg, safe))(t); len(tasks) != 1 || tasks[0].Description != want {
			t.Errorf("safe %v: got %+v", safe, tasks)
		}
		if env := must(mise.Env(ctx, w.Host, cfg, safe))(t); (len(env) == 0) != safe {
			t.Errorf("safe %v: got %v", safe, env)
		}
		if got := must(mise.Tools(ctx, w.Host, cfg, safe, false))(t)["http:hello"]; len(got) != 1 || got[0].RequestedVersion != "latest" || got[0].Installed {
			t.Errorf("safe %v: got %+v", safe, got)
		}
		if config := must(mise.Config(ctx, w.Host, cfg, safe))(t); *config.ProjectRoot != w.Root {
			t.Errorf("safe %v: got %+v", safe, config)
		}
	}
}

func TestTasksIncludeSubprojects(t *testing.T) {
	w := newWorld(t, fixture.Files{
		"mise.toml":     "monorepo_root = true\n[monorepo]\nconfig_roots = ['api']\n[tasks.top]\nrun = 'true'\n",
		"api/mise.toml": "[tasks.test]\nrun = 'true'\n",
	})
	var names []string
	for _, task := range must(mise.Tasks(t.Context(), w.Host, w.load(), false))(t) {
		names = append(names, task.Name)
	}
	if !slices.Equal(names, []string{"//:top", "//api:test"}) {
		t.Errorf("got %q", names)
	}
}

func TestFailingConfigIsReportedAndSparesCommands(t *testing.T) {
	w := newWorld(t, fixture.Files{"mise.toml": `env.A = "{{ exec(command='exit 3') }}"`})
	cfg := w.load()
	if _, err := mise.Env(t.Context(), w.Host, cfg, false); !wire.Is(err, wire.InvalidConfig) || !strings.Contains(err.Error(), "exit 3") {
		t.Errorf("got %v", err)
	}
	if got := must(mise.Commands(t.Context(), w.Host, cfg, false))(t); len(got.Commands) == 0 {
		t.Error("no commands")
	}
}
