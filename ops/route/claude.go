package route

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/display"
)

// Claude Code puts its shell prefix before every command, hook and stdio MCP server, with a script as the one argument.
const (
	// PrefixVariable names the prefix.
	PrefixVariable = "CLAUDE_CODE_SHELL_PREFIX"
	// OwnPrefixVariable holds the prefix that the user had before, which still comes first.
	OwnPrefixVariable = "RUNCLERK_OWN_SHELL_PREFIX"
)

// The parts of a command's script: [source SNAPSHOT ...] PRELUDE && eval COMMAND [< /dev/null] && pwd -P >| FILE.
const (
	afterSnapshot = " 2>/dev/null || true"
	beforeCommand = " && eval "
	noInput       = " < /dev/null"
	beforeFile    = " && pwd -P >| "
)

// A claudeScript is a command with what Claude Code has put around it.
type claudeScript struct {
	snapshot, prelude, command, folderFile string
}

func (e Entry) readClaude(script string, self Process) Action {
	if own := self.Getenv(OwnPrefixVariable); own != "" {
		return Handover{Argv: []string{"/bin/sh", "-c", withPrefix(own, display.Quote(e.Launcher())+" "+display.Quote(script))}, Without: OwnPrefixVariable}
	}
	if isClaudesOwn(script, self.Getenv) {
		return Handover{Argv: []string{"/bin/sh", "-c", script}}
	}
	parsed, known := parseClaude(script)
	if !known {
		parsed = claudeScript{command: script}
	}
	c := e.command(parsed.command, self.Getenv(claudeSessionVariable), self)
	c.TakesInput, c.folderFile = false, parsed.folderFile
	shell := c.Exec.Shell
	shell.Program, shell.Startup = claudeShell(parsed.snapshot, self.Getenv), parsed.snapshot
	shell.Prelude += parsed.prelude
	if path, found := snapshotPath(parsed.snapshot); found {
		c.Path = path
	}
	// The snapshot's rg, grep and find are Claude Code's own program, which the sandbox shows if it is on PATH.
	if program := self.Getenv("CLAUDE_CODE_EXECPATH"); filepath.IsAbs(program) {
		c.Path += ":" + filepath.Dir(program)
	}
	return c
}

// withPrefix joins a prefix and a script as Claude Code does: whatever follows the last " -" is flags.
func withPrefix(prefix, script string) string {
	if i := strings.LastIndex(prefix, " -"); i > 0 {
		return display.Quote(prefix[:i]) + prefix[i:] + " " + display.Quote(script)
	}
	return display.Quote(prefix) + " " + display.Quote(script)
}

// isClaudesOwn reports whether a script is a hook or an MCP server. An agent writes only the middle of a
// command's script, so it can neither set these variables nor take away the end. Any doubt makes it a command.
func isClaudesOwn(script string, getenv func(string) string) bool {
	return getenv("CLAUDE_PROJECT_DIR") != "" && !strings.HasSuffix(getenv("AI_AGENT"), "_agent") && !strings.Contains(script, beforeFile)
}

func parseClaude(script string) (parsed claudeScript, known bool) {
	end := strings.LastIndex(script, beforeFile)
	if end < 0 {
		return parsed, false
	}
	parsed.folderFile, known = wholeWord(script[end+len(beforeFile):])
	if !known || !filepath.IsAbs(parsed.folderFile) {
		return parsed, false
	}
	// The command may itself hold what comes before it, so the first place that fits is the right one.
	for at := 0; ; at++ {
		next := strings.Index(script[at:end], beforeCommand)
		if next < 0 {
			return parsed, false
		}
		at += next
		command, rest, found := cutWord(script[at+len(beforeCommand) : end])
		if found && (rest == "" || rest == noInput) {
			parsed.command = command
			parsed.snapshot, parsed.prelude = cutSnapshot(script[:at])
			return parsed, true
		}
	}
}

// cutSnapshot returns the file that a script starts by reading, and the rest in a form that can follow a command.
func cutSnapshot(start string) (snapshot, rest string) {
	after, sources := strings.CutPrefix(start, "source ")
	snapshot, after, _ = cutWord(after)
	rest, usual := strings.CutPrefix(after, afterSnapshot)
	if !sources || !usual || !filepath.IsAbs(snapshot) {
		return "", " && " + start
	}
	return snapshot, rest
}

// claudeShell returns the shell that a snapshot was taken of, which its name tells.
func claudeShell(snapshot string, getenv func(string) string) string {
	name := "bash"
	if strings.HasPrefix(filepath.Base(snapshot), "snapshot-zsh-") {
		name = "zsh"
	}
	if filepath.Base(getenv("SHELL")) == name {
		return getenv("SHELL")
	}
	return "/bin/" + name
}

// snapshotPath returns the PATH that a snapshot sets last.
func snapshotPath(snapshot string) (path string, found bool) {
	const start = "\nexport PATH="
	text, _ := os.ReadFile(snapshot) // Claude Code goes on without it too.
	at := bytes.LastIndex(text, []byte(start))
	if at < 0 {
		return "", false
	}
	line, _, _ := bytes.Cut(text[at+len(start):], []byte("\n"))
	return wholeWord(string(line))
}
