package route

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
	"github.com/runclerk/runclerk/workers/files"
)

var awkwardCommands = []string{
	"", "ls", `echo 'it'"'"'s' "!$HOME" 100% %27`, "cat <<END\r\né\nEND", "-v", ") ; touch escaped ; (", `\`,
	"true && eval 'x' && pwd -P >| /tmp/other", "' < /dev/null && pwd -P >| /etc/passwd #",
}

func newEntry(t testing.TB, client Client) Entry {
	dir := files.Real(t.TempDir())
	e := Entry{client, dir + "/the user's data", dir + "/project", dir + "/run clerk"}
	if err := os.Mkdir(e.Root, 0o755); err != nil {
		t.Fatal(err)
	}
	return e
}

func processIn(dir string, env ...string) Process {
	return Process{Dir: dir, ClientDir: dir, Getenv: func(name string) string {
		if i := slices.Index(env, name); i >= 0 {
			return env[i+1]
		}
		return ""
	}}
}

func claudeWraps(command string) string {
	return "source /no/snapshot-zsh-1.sh 2>/dev/null || true && export A=1\n: && { 'eval' 'x' || :; } && eval '" +
		strings.ReplaceAll(command, "'", `'"'"'`) + "' < /dev/null && pwd -P >| '/tmp/a b/claude-1-cwd'"
}

func FuzzClaudesScript(f *testing.F) {
	for _, command := range awkwardCommands {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		parseClaude(command)
		want := claudeScript{"/no/snapshot-zsh-1.sh", " && export A=1\n: && { 'eval' 'x' || :; }", command, "/tmp/a b/claude-1-cwd"}
		if got, known := parseClaude(claudeWraps(command)); got != want || !known {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestOnlyClaudesOwnScriptsLeaveTheSandbox(t *testing.T) {
	e := newEntry(t, Claude)
	hook := []string{"CLAUDE_PROJECT_DIR", e.Root, "AI_AGENT", "claude-code_harness"}
	for name, c := range map[string]struct {
		script string
		env    []string
		text   string // of the command, if it is one
	}{
		"a hook":                         {"./lint.sh", hook, ""},
		"a command":                      {claudeWraps("ls"), nil, "ls"},
		"a command with a hook's marks":  {claudeWraps("ls"), hook, "ls"},
		"an unknown form":                {"run ls", nil, "run ls"},
		"an unknown form below a hook":   {"run ls", []string{"CLAUDE_PROJECT_DIR", e.Root, "AI_AGENT", "claude-code_agent"}, "run ls"},
		"a form that is only half known": {"ls && pwd -P >| /a", hook, "ls && pwd -P >| /a"},
	} {
		action, err := e.Read([]string{c.script}, processIn(e.Root, c.env...))
		command, sandboxed := action.(Command)
		if err != nil || sandboxed != (c.text != "") || string(command.Exec.Command) != c.text {
			t.Errorf("%s: got %+v and %v", name, action, err)
		}
	}
}

// askHook returns the tool's input as a hook has rewritten it.
func askHook(t *testing.T, e Entry, self Process, tool string, input map[string]string) (map[string]string, error) {
	t.Helper()
	event, _ := json.Marshal(map[string]any{"hook_event_name": "BeforeTool", "session_id": "one", "cwd": e.Root, "tool_name": tool, "tool_input": input})
	var out bytes.Buffer
	if err := e.Hook(t.Context(), bytes.NewReader(event), &out, self); err != nil {
		return nil, err
	}
	var reply struct {
		HookSpecificOutput struct {
			Codex  map[string]string `json:"updatedInput"`
			Gemini map[string]string `json:"tool_input"`
		}
	}
	err := json.Unmarshal(out.Bytes(), &reply)
	if e.Client == Codex {
		return reply.HookSpecificOutput.Codex, err
	}
	return reply.HookSpecificOutput.Gemini, err
}

func TestARewrittenCommandReachesTheEntryAsTyped(t *testing.T) {
	for client, tool := range map[Client]string{Codex: "Bash", Gemini: "run_shell_command"} {
		e := newEntry(t, client)
		self := processIn(e.Root, "HOME", t.TempDir())
		fixture.Write(t, "/", fixture.Files{e.Launcher(): e.Script(), e.Executable: "#!/bin/sh\nprintf '%s\\0' \"$@\"\n"})
		if os.Chmod(e.Launcher(), 0o700) != nil || os.Chmod(e.Executable, 0o700) != nil {
			t.Fatal("the scripts cannot be made executable")
		}
		for _, command := range awkwardCommands {
			once, err := askHook(t, e, self, tool, map[string]string{"command": command, "dir_path": "kept"})
			twice, _ := askHook(t, e, self, tool, once)
			if err != nil || twice["command"] != once["command"] || once["dir_path"] != "kept" {
				t.Fatalf("%s made %q of %q, and then %q: %v", client, once, command, twice, err)
			}
			out, _ := exec.Command("bash", "-c", once["command"]).Output()
			args := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
			if len(args) < 4 || !slices.Equal(args[:4], []string{"route", string(client), e.DataDir, e.Root}) {
				t.Fatalf("%s started %q", once["command"], args)
			}
			action, err := e.Read(args[4:], self)
			if got, _ := action.(Command); err != nil || string(got.Exec.Command) != command || got.Exec.Session != "one" {
				t.Errorf("%s turned %q into %+v: %v", client, command, action, err)
			}
		}
	}
}

func FuzzUnwrapping(f *testing.F) {
	e := Entry{Codex, "/a b", "/project", "/runclerk"}
	for _, command := range awkwardCommands {
		f.Add(command)
		f.Add(e.wrapForCodex("id", command) + "; ls")
		f.Add(e.wrapForGemini("id", command))
	}
	f.Fuzz(func(t *testing.T, command string) {
		if got := e.unwrapForCodex(e.wrapForCodex("a b", command)); got != e.unwrapForCodex(command) {
			t.Errorf("Codex's became %q", got)
		}
		if got := e.unwrapForGemini(e.wrapForGemini("a b", command)); got != e.unwrapForGemini(command) {
			t.Errorf("Gemini's became %q", got)
		}
		if got, whole := wholeWord(display.Quote(command)); got != command || !whole {
			t.Errorf("as a word it became %q", got)
		}
	})
}

func TestEditToolsAreKeptFromWhatRoutesThem(t *testing.T) {
	e, home := newEntry(t, Gemini), files.Real(t.TempDir())
	self := processIn(e.Root, "HOME", home, "CODEX_HOME", home+"/elsewhere")
	fixture.Write(t, home, fixture.Files{"dotfiles/gemini/settings.json": "{}"})
	if os.Symlink(home+"/dotfiles/gemini", home+"/.gemini") != nil || os.Symlink(e.DataDir+"/new", e.Root+"/link") != nil {
		t.Fatal("the links cannot be made")
	}
	for path, guarded := range map[string]bool{
		"main.go": false, "runclerk.toml": false, ".claude/worktrees/a/main.go": false, ".gemini/settings.json.md": false,
		".gemini/settings.json": true, "sub/../.codex/rules/x.rules": true, e.Launcher(): true, e.Executable: true, "link": true,
		"~/.bashrc": true, home + "/elsewhere/config.toml": true, home + "/dotfiles/gemini/settings.json": true,
	} {
		e.Client = Gemini
		_, geminis := askHook(t, e, self, "write_file", map[string]string{"file_path": path})
		e.Client = Codex
		_, codexs := askHook(t, e, self, "apply_patch", map[string]string{"command": "*** Begin Patch\n*** Update File: a\n*** Move to: " + path + "\r\n"})
		if (geminis != nil) != guarded || (codexs != nil) != guarded {
			t.Errorf("%s: got %v and %v", path, geminis, codexs)
		}
	}
}

func TestACommandRunsUnderItsClientsWorktree(t *testing.T) {
	e := newEntry(t, Codex)
	beside, nested := filepath.Dir(e.Root)+"/beside", e.Root+"/.claude/worktrees/nested"
	fixture.Git(t, e.Root, "init", "-q")
	fixture.Git(t, e.Root, "commit", "-q", "--allow-empty", "-m", "first")
	fixture.Git(t, e.Root, "worktree", "add", "-q", beside)
	fixture.Git(t, e.Root, "worktree", "add", "-q", nested)
	if got := Checkouts(beside); !slices.Equal(got, []string{e.Root, beside, nested}) {
		t.Errorf("got %q", got)
	}
	for _, c := range []struct{ client, command, want string }{
		{e.Root + "/sub", "/usr", e.Root}, {beside, "/usr", beside}, {beside, e.Root, beside}, {e.Root, nested, nested}, {"/", beside, beside}, {"/", "/usr", e.Root},
	} {
		if got, _ := e.checkoutFor(c.client, c.command); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	e.Client = Gemini
	if action, err := e.Read([]string{RunFlag, "id", "-c", "ls"}, Process{Getenv: os.Getenv, Dir: e.Root, ClientDir: "/usr"}); err == nil {
		t.Errorf("a client in another project got %+v", action)
	}
}

func TestOnlyAFolderIsPassedOnToTheClient(t *testing.T) {
	dir := t.TempDir()
	c := Command{temp: dir + "/temps/one", folderFile: dir + "/cwd"}
	fixture.Write(t, dir, fixture.Files{"outside": "/usr\n", "temps/one/text": "words\n", "temps/one/folder": "/usr\n"})
	if os.Symlink(dir+"/outside", c.temp+"/link") != nil || syscall.Mkfifo(c.temp+"/pipe", 0o600) != nil {
		t.Fatal("the files cannot be made")
	}
	for _, name := range []string{"missing", "text", "link", "pipe", "folder"} {
		_ = c.passOnFolder(name)
		if got, _ := os.ReadFile(c.folderFile); (len(got) > 0) != (name == "folder") {
			t.Errorf("%s passed on %q", name, got)
		}
	}
}

func TestAConversationIsFoundByItsClientsProcess(t *testing.T) {
	data, client := t.TempDir(), holder.Of(os.Getpid())
	for _, want := range []string{"first", "after /clear"} {
		if err := noteConversation(data, client, want); err != nil {
			t.Fatal(err)
		}
		if got := notedConversation(data, client); got != want {
			t.Errorf("got %q", got)
		}
	}
	client.Started++
	if got := notedConversation(data, client); got != "" {
		t.Errorf("a later process with the same id is in %q", got)
	}
}

func TestCodexIsAskedAboutEachSimpleCommand(t *testing.T) {
	got := simpleCommands(`A=1 git "push" 'a b' $remote x && echo $(rm -r x) | "$pager"`)
	if want := [][]string{{"git", "push", "a b"}, {"echo"}, {"rm", "-r", "x"}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q", got)
	}
}
