package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

// TestARoutedCommandGetsItsClientsShell plays Claude Code's part. `make clients` has the real one.
func TestARoutedCommandGetsItsClientsShell(t *testing.T) {
	w := newWorld(t, files{"sub/file": "", "runclerk.toml": "[exec]\nenv = ['CLAUDE_CODE_MESSAGING_TOKEN']\n"})
	w.must("setup", "claude", "--yes")
	contains(t, w.must("doctor"), "ok    claude")
	prefix := decode[struct{ Env map[string]string }](t, w.read(".claude/settings.local.json")).Env["CLAUDE_CODE_SHELL_PREFIX"]
	snapshot, folderFile := filepath.Join(w.home, "snapshot-bash-1.sh"), filepath.Join(w.root, "claude-1-cwd")
	w.in(w.home).write(files{"snapshot-bash-1.sh": strings.Repeat("# Larger than one variable may be.\n", 5000) + "greet() { echo hello $1; }\n"})

	const typed = "greet $WHO; env; cd sub"
	script := "source " + snapshot + " 2>/dev/null || true && export WHO=you && eval '" + typed + "' < /dev/null && pwd -P >| " + folderFile
	client := w.with("RUNCLERK_HOME=", "RUNCLERK_SERVER=http://127.0.0.1:1", "CLAUDE_CODE_SESSION_ID=one", "CLAUDE_CODE_MESSAGING_TOKEN=private")
	got := client.finish(client.program(prefix, script))
	if got.code != 0 || !strings.HasPrefix(got.stdout, "hello you\n") || strings.Contains(got.stdout, "private") || strings.Contains(got.stdout, "STARTUP") {
		t.Errorf("got %+v", got)
	}
	if dir := w.read(folderFile); dir != w.path("sub")+"\n" {
		t.Errorf("the client was told of the folder %q", dir)
	}
	if records := w.history(); len(records) != 1 || *records[0].Command != typed || records[0].Session != "one" {
		t.Errorf("got %+v", records)
	}
	w.with("CLAUDE_CODE_SESSION_ID=one").must("exec", "-c", "true")
	if records := w.history("--session", "one"); len(records) != 2 {
		t.Errorf("a command that the client ran itself is not in its session: %+v", records)
	}
}
