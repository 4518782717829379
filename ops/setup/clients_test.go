package setup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup/clients"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
)

var everyClient = []string{"claude", "codex", "gemini", "cursor", "vscode"}

// A machine is a folder with a home, a project that is a repository, and runclerk.
type machine struct {
	t   *testing.T
	dir string
}

func newMachine(t *testing.T, present fixture.Files) machine {
	m := machine{t, files.Real(t.TempDir())}
	fixture.Write(t, m.dir, fixture.Files{"project/runclerk.toml": "[exec]\n", "home/.profile": "", "runclerk": ""})
	fixture.Write(t, m.dir, present)
	fixture.Write(t, m.dir, fixture.Files{"project/.git/info/exclude": "*.log"})
	m.check(os.Chmod(m.dir+"/runclerk", 0o755))
	t.Setenv("HOME", m.dir+"/home")
	for name := range strings.FieldsSeq("PATH CLAUDE_CONFIG_DIR CLAUDE_CODE_SHELL_PREFIX CODEX_HOME GEMINI_CLI_HOME GEMINI_CLI_TRUST_WORKSPACE") {
		t.Setenv(name, "")
	}
	return m
}

func (m machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) project() *Project {
	review := wire.Review{ProjectInfo: wire.ProjectInfo{Workdir: m.dir + "/project"}}
	p, err := Open(Options{DataDir: datadir.Dir(m.dir + "/data"), Executable: m.dir + "/runclerk", Review: review})
	m.check(err)
	return p
}

func (m machine) connect(names ...string) *Plan {
	plan, err := m.project().Plan(names)
	m.check(err)
	m.check(plan.Connect())
	return plan
}

func (m machine) remove(names ...string) {
	_, err := m.project().Remove(names)
	m.check(err)
}

// files returns every file and folder but runclerk's own.
func (m machine) files() fixture.Files {
	found := fixture.Files{}
	m.check(filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); !files.Within(m.dir+"/data", path) {
			found[strings.TrimPrefix(path, m.dir+"/")] = string(text)
		}
		return err
	}))
	return found
}

func (m machine) faults(name string) string {
	named, err := clients.Named([]string{name})
	m.check(err)
	return strings.Join(m.project().clients.Check(m.t.Context(), named[0]), "\n")
}

var ownSettings = fixture.Files{
	"home/.claude.json":                   `{"projects": {}}`,
	"home/.gemini/settings.json":          "\uFEFF{\r\n\t// Mine.\r\n\t\"hooks\": {\"BeforeTool\": [{\"hooks\": []}]}\r\n}\r\n",
	"project/.claude/settings.local.json": "{\n  \"env\": {\"CLAUDE_CODE_SHELL_PREFIX\": \"/my/prefix\"},\n  \"permissions\": {\"deny\": [\"Bash(rm *)\"]}\n}\n",
	"project/.codex/config.toml":          "model = 'mine' # No newline.",
	"project/.vscode/mcp.json":            `{"servers": {"other": {},},}`,
}

func TestConnectingTwiceChangesNothingAndRemovingRestoresAll(t *testing.T) {
	for _, present := range []fixture.Files{nil, ownSettings} {
		m := newMachine(t, present)
		before := m.files()
		if plan := m.connect(everyClient...); len(plan.Problems) > 0 || len(plan.Next) != len(everyClient) {
			t.Errorf("got %q and %q", plan.Problems, plan.Next)
		}
		if plan := m.connect(); len(plan.Edits()) > 0 {
			t.Errorf("a second run edited %s", plan.Edits()[0].Path)
		}
		m.remove()
		if diff := cmp.Diff(before, m.files()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRemovingKeepsLaterEditsAndOtherClients(t *testing.T) {
	m := newMachine(t, ownSettings)
	m.connect("claude", "codex")
	const local, exclude = "project/.claude/settings.local.json", "project/.git/info/exclude"
	now := m.files()
	for _, want := range []string{`"RUNCLERK_OWN_SHELL_PREFIX": "/my/prefix"`, "mcp__runclerk__exec"} {
		if !strings.Contains(now[local], want) {
			t.Errorf("no %s in:\n%s", want, now[local])
		}
	}
	edit := strings.NewReplacer(`"Bash(rm *)"`, `"Bash(rm *)", "later"`).Replace
	fixture.Write(t, m.dir, fixture.Files{local: edit(now[local]), exclude: now[exclude] + "later\n"})
	m.remove("claude")
	now = m.files()
	if now[local] != edit(ownSettings[local]) {
		t.Errorf("got:\n%s", now[local])
	}
	if got := now[exclude]; strings.Contains(got, ".claude") || !strings.Contains(got, "later\n") || !strings.Contains(got, "/.codex/hooks.json\n") {
		t.Errorf("got:\n%s", got)
	}
}

func TestSettingsThatCannotBeReadAreLeftAlone(t *testing.T) {
	broken := fixture.Files{
		"project/.claude/settings.local.json": "{/* Claude Code takes no comment. */}",
		"project/.codex/config.toml":          "mcp_servers = { inline = {} }",
		"project/.cursor/mcp.json":            "{",
	}
	m := newMachine(t, broken)
	plan, now := m.connect(everyClient...), m.files()
	for path, text := range broken {
		if now[path] != text {
			t.Errorf("%s became %s", path, now[path])
		}
	}
	if len(plan.Problems) != len(broken) || now["project/.vscode/mcp.json"] == "" || !strings.Contains(m.faults("claude"), "comment") {
		t.Errorf("got %q, and the check says %q", plan.Problems, m.faults("claude"))
	}
	if said := plan.Problems[0].Error(); !strings.Contains(said, "Claude Code may work outside the sandbox") {
		t.Errorf("it does not say what follows: %s", said)
	}
}

func TestOnlyTheClientsThatAreFoundAreConnected(t *testing.T) {
	m := newMachine(t, fixture.Files{"home/.codex/config.toml": ""})
	if plan := m.connect(); len(plan.Next) != 1 || !strings.Contains(plan.Next[0], "/hooks") {
		t.Errorf("got %q", plan.Next)
	}
	if _, err := m.project().Plan([]string{"cluade"}); err == nil || !strings.Contains(err.Error(), "claude, codex") {
		t.Errorf("got %v", err)
	}
}

func TestARunclerkThatAnAgentCouldReplaceIsNotConnected(t *testing.T) {
	m := newMachine(t, nil)
	p := m.project()
	p.clients.Executable = m.dir + "/project/bin/runclerk"
	if plan, err := p.Plan([]string{"claude"}); err != nil || len(plan.Problems) != 1 || len(plan.Edits()) > 0 {
		t.Errorf("got %+v and %v", plan, err)
	}
}

func TestTheCheckFindsWhatUndoesRouting(t *testing.T) {
	for _, c := range []struct {
		client, path, text, want string
	}{
		{"claude", "project/.claude/settings.local.json", "{}", "lacks the routing"},
		{"claude", "home/.claude/settings.json", `{"sandbox": {"enabled": true}}`, "own sandbox"},
		{"gemini", "home/.gemini/trustedFolders.json", `{"/": "DO_NOT_TRUST"}`, "does not trust"},
		{"gemini", "system.json", `{"hooksConfig": {"enabled": false}}`, "turns hooks off"},
	} {
		m := newMachine(t, fixture.Files{"home/.gemini/trustedFolders.json": `{"/": "TRUST_FOLDER"}`})
		t.Setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", m.dir+"/system.json")
		m.connect(c.client)
		if got := m.faults(c.client); got != "" {
			t.Errorf("%s: after setup: %s", c.client, got)
		}
		fixture.Write(t, m.dir, fixture.Files{c.path: c.text})
		if got := m.faults(c.client); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
		m.check(os.Remove(m.dir + "/runclerk"))
		if got := m.faults(c.client); !strings.Contains(got, "a runclerk that exists") {
			t.Errorf("with no runclerk: got %q", got)
		}
	}
}
