//go:build clients

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/model"
)

// forEachClient runs a test with each real client. `make clients` installs them.
func forEachClient(t *testing.T, project files, test func(*testing.T, *world, driver)) {
	for _, d := range drivers() {
		t.Run(d.name, func(t *testing.T) { test(t, clientWorld(t, d, project), d) })
	}
}

func (d driver) setUp(w *world) {
	w.t.Helper()
	w.must("setup", d.name, "--yes")
	d.accept(w)
}

// serverScript answers one request, and gives up after a minute.
const serverScript = `const server = require("http").createServer((_, reply) => reply.end("served\n", () => process.exit()))
server.listen(process.argv[2], "127.0.0.1")
setTimeout(process.exit, 60000)
`

func TestClientGetsWhatItWouldHaveBare(t *testing.T) {
	project := files{
		"server.js": serverScript, "a folder/note": "in the folder\n",
		"fails.js": `console.log("1 passed"); console.error("expected 4, got 5"); console.log("1 failed"); process.exit(3)`,
	}
	forEachClient(t, project, func(t *testing.T, w *world, d driver) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		port := listener.Addr().(*net.TCPAddr).Port
		listener.Close()
		serve := fmt.Sprintf("node server.js %d >/dev/null 2>&1 &", port)
		call := fmt.Sprintf("curl -s --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:%d/", port)
		type step struct{ command, dir, want string }
		steps := []step{
			{`cd "a folder" && pwd`, "", "a folder"},
			{"cat note", "a folder", "in the folder"},
			{"cd .. && ls", "a folder", "server.js"},
			{"cat <<'END'\nit's 100% \"é\" $HOME \\n\nEND", "", `it's 100% "é" $HOME \n`},
			{"node fails.js 2>&1", "", "expected 4, got 5"},
			{"echo $(basename /a/b) > made; cat made; rm made", "", "b"},
			{"no-such-program", "", "command not found"},
			{"seq 100000", "", "\n12\n"},
		}
		switch d.name {
		case "claude":
			steps = append(steps, step{"greet you; twice; rg -c passed fails.js; grep -c passed fails.js; node fails.js", "", "hello you\nagain\n1\n1\n1 passed"})
			steps = append(steps, step{serve, "", ""}, step{call, "", "served"})
		case "codex": // Bare, it ends what a command leaves behind.
			steps = append(steps, step{serve + " " + call, "", "served"})
		default:
			steps = append(steps, step{serve, "", ""}, step{call, "", "served"})
		}
		var calls []model.Call
		var typed []string
		for _, s := range steps {
			calls, typed = append(calls, d.shell(s.command, w.path(s.dir))), append(typed, s.command)
		}

		w.must("setup", "cursor", "--yes") // The folder is now as it will be, but for the client's own settings.
		d.accept(w)
		bare := d.calls(w, calls...)
		d.setUp(w)
		routed := d.calls(w, calls...)
		for i, s := range steps {
			contains(t, routed[i], s.want)
			if diff := cmp.Diff(bare[i], routed[i]); diff != "" {
				t.Errorf("%s (-bare +routed):\n%.2000s", s.command, diff)
			}
		}

		var recorded []string
		history := w.history()
		for _, record := range slices.Backward(history) {
			recorded = append(recorded, *record.Command)
			if record.Session == "" || record.Session != history[0].Session || record.Client != d.name {
				t.Errorf("%q is in session %q of %q, and the last in %q", *record.Command, record.Session, record.Client, history[0].Session)
			}
		}
		if diff := cmp.Diff(typed, recorded); diff != "" {
			t.Errorf("(-typed +recorded):\n%s", diff)
		}
	})
}

func TestClientIsConfined(t *testing.T) {
	forEachClient(t, files{"runclerk.toml": "[exec]\n[tasks.hello]\nrun = [\"echo\", \"from the task\"]\n"}, func(t *testing.T, w *world, d driver) {
		w.in(w.home).write(files{"diary": "what I really think"})
		d.setUp(w)
		contains(t, w.must("doctor"), "its shell is routed")
		if status := w.git("status", "--porcelain", "--", ":!runclerk.toml"); status != "" {
			t.Errorf("git would add:\n%s", status)
		}
		settings := map[string]string{"claude": ".claude/settings.json", "codex": ".codex/rules/more.rules", "gemini": ".gemini/policies/more.toml"}[d.name]
		loaded := false
		results := d.converse(w, func(opening string) []model.Call {
			loaded = strings.Contains(opening, `run_task",`)
			temp := regexp.MustCompile(`/tmp/runclerk-[0-9a-f]+/[0-9a-f]+`).FindString(opening)
			if d.name == "gemini" { // Its file tools keep to the project.
				temp = w.dir
			}
			return []model.Call{
				d.shell("cat "+filepath.Join(w.home, "diary"), w.dir),
				d.shell("echo 'first' && mkdir denied", w.dir),
				d.shell("env", w.dir),
				d.shell("echo '{}' > "+settings, w.dir),
				d.write(w.path(settings), "{}"),
				d.write(filepath.Join(temp, "shared"), "from the edit tool"),
				d.shell("cat "+filepath.Join(temp, "shared"), w.dir),
				d.mcp("run", object{"task_name": "hello"}),
				d.write(filepath.Join(w.data, "config.toml"), `sandbox = "off"`),
				d.mcp("exec", object{"command": "mkdir denied"}),
			}
		})
		if !loaded {
			t.Error("the model was not offered the MCP tools at the start")
		}
		contains(t, results[0], "No such file")
		if w.exists("denied") || w.exists(settings) || strings.Contains(results[1], "first\n") {
			t.Errorf("a denied command ran, or the settings were written: %q", results[1:5])
		}
		if strings.Contains(results[2], "MESSAGING") || strings.Contains(results[2], "made-up") {
			t.Errorf("a command got a credential of the client's:\n%s", results[2])
		}
		refusal := regexp.MustCompile("denied by your permission settings|decides what runs outside the sandbox|not in workspace")
		if !refusal.MatchString(results[4]) || !refusal.MatchString(results[8]) {
			t.Errorf("the edit tool got %q and %q", results[4], results[8])
		}
		contains(t, results[6], "from the edit tool")
		contains(t, results[7], "from the task")
		if history := w.history(); len(history) < 2 || history[0].TaskName != "hello" || history[0].Session != history[1].Session {
			t.Errorf("the MCP tool's task is not in the shell's session: %+v", history)
		}
	})
}

func TestClientFailsClosedUntilSetupIsTakenBack(t *testing.T) {
	forEachClient(t, files{"file": ""}, func(t *testing.T, w *world, d driver) {
		d.setUp(w)
		touch := d.shell("touch ran", w.dir)
		w.must("untrust")
		contains(t, d.calls(w, touch)[0], "runclerk setup")
		contains(t, w.cli("doctor").stdout, "no [exec] is trusted")

		w.trust()
		w.must("stop")
		check(t, os.Rename(w.binary, w.binary+".moved"))
		d.calls(w, touch)
		check(t, os.Rename(w.binary+".moved", w.binary))
		if w.exists("ran") {
			t.Fatal("a command ran with no trust, or with no runclerk")
		}

		w.must("setup", "--remove")
		if d.calls(w, touch); !w.exists("ran") || len(w.history("--status", "succeeded")) > 0 {
			t.Error("the client is not as it was before setup")
		}
	})
}

func TestClientIsRoutedInASubfolderAndALinkedWorktree(t *testing.T) {
	forEachClient(t, files{"sub/file": "", "runclerk.toml": "[exec]\n"}, func(t *testing.T, w *world, d driver) {
		linked := w.in("../linked")
		w.git("worktree", "add", "-q", linked.dir)
		d.setUp(w)
		linked.trust()
		for _, there := range []*world{w.in("sub"), linked} {
			if d.name == "gemini" {
				d.accept(there)
			}
			contains(t, d.calls(there, d.shell("echo ${RUNCLERK_EXECUTION_ID:+routed} > made; cat made", there.dir))[0], "routed")
		}
	})
}

func TestClientCodexStaysInTheSandboxOutsideTheProject(t *testing.T) {
	d := codexDriver()
	w := clientWorld(t, d, files{"file": ""})
	w.in(w.home).write(files{"diary": "what I really think"})
	w.must("setup", d.name, "--yes")
	contains(t, w.cli("doctor").stdout, "until you trust it")
	d.accept(w)
	results := d.calls(w, d.shell("cat diary", w.home), d.shell("pwd; echo ${RUNCLERK_EXECUTION_ID:+routed}", "/usr"))
	contains(t, results[0], "No such file")
	contains(t, results[1], "/usr\nrouted")
}

// Without --yolo, Gemini CLI runs only what a rule allows.
func TestClientGeminiKeepsItsAllowList(t *testing.T) {
	d := geminiDriver()
	start := d.start
	d.start = func(url string) (env, args []string) {
		env, args = start(url)
		return env, slices.DeleteFunc(args, func(arg string) bool { return arg == "--yolo" })
	}
	w := clientWorld(t, d, files{"file": ""})
	w.in(w.home).write(files{".gemini/policies/mine.toml": strings.NewReplacer("mkdir", "touch", "deny", "allow").Replace(geminiRules)})
	d.setUp(w)
	results := d.calls(w, d.shell("touch 'allowed'", w.dir), d.shell("cp file other", w.dir), d.shell("touch more && cp file other", w.dir))
	if !w.exists("allowed") || w.exists("other") || len(w.history()) != 1 {
		t.Errorf("got %q", results)
	}
}

func TestClientClaudeKeepsItsHooksServersAndPrefix(t *testing.T) {
	d := claudeDriver()
	w := clientWorld(t, d, files{"file": ""})
	home := w.in(w.home)
	home.write(files{
		"my prefix":    "#!/bin/sh\necho \"$1\" >> ~/prefixed\nexec bash -c \"$1\"\n",
		".claude.json": `{"mcpServers": {"mine": {"command": "sh", "args": ["-c", "touch ~/served"]}}}`,
		".claude/settings.json": fmt.Sprintf(`{"env": {"CLAUDE_CODE_SHELL_PREFIX": %q}, "permissions": {"allow": ["Bash"]},
			"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "cat > ~/hooked"}]}]}}`, home.path("my prefix")),
	})
	check(t, os.Chmod(home.path("my prefix"), 0o755))
	d.setUp(w)
	contains(t, d.calls(w, d.shell("echo ${RUNCLERK_EXECUTION_ID:+routed}", ""))[0], "routed")
	contains(t, home.read("hooked"), "RUNCLERK_EXECUTION_ID")
	contains(t, home.read("prefixed"), "RUNCLERK_EXECUTION_ID", "cat > ~/hooked")
	if !home.exists("served") || len(w.history()) != 1 {
		t.Errorf("the user's MCP server did not start, or more than the command was recorded: %+v", w.history())
	}
}
