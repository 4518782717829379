// Package route stands between an agent's client and its shell. It knows how Claude Code, Codex and
// Gemini CLI hand over a command, and turns that into a request to run it under [exec].
//
// A client's settings name only a launcher: a short script, one for each project and client, that
// starts `runclerk route` with fixed first arguments. What follows may come from the agent, so it can
// never choose the data directory or the project. The package edits no settings and holds no policy.
package route

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// A Client is a program that an agent works through.
type Client string

// The clients. Only the first three are routed.
const (
	Claude Client = "claude"
	Codex  Client = "codex"
	Gemini Client = "gemini"
	Cursor Client = "cursor"
	VSCode Client = "vscode"
)

// The first arguments that a launcher takes. Claude Code gives it a script instead of RunFlag.
const (
	MCPFlag  = "--mcp"  // [DIR]: serve MCP
	HookFlag = "--hook" // answer the event on stdin
	RunFlag  = "--run"  // SESSION ...: run a command that the hook has wrapped
)

// An Entry is the way from one client into one project.
type Entry struct {
	Client     Client
	DataDir    string
	Root       string // of the project, in its main worktree
	Executable string
}

// Folder is the entry of the data directory that holds the launchers.
const Folder = "routes"

// ID names the project in files that hold the settings of several.
func (e Entry) ID() string {
	sum := sha256.Sum256([]byte(e.Root))
	return fmt.Sprintf("%x", sum[:6])
}

// Launcher returns the launcher's path. It has to be a file of its own, since Claude Code
// cannot start MCP servers through a shell prefix that has arguments.
func (e Entry) Launcher() string {
	name := "for-" + string(e.Client)
	if e.Client == Gemini {
		name = geminiLauncher
	}
	return filepath.Join(e.DataDir, Folder, e.ID(), name)
}

// IsLauncher reports whether a path is that of any project's launcher, in any data directory.
func IsLauncher(path string) bool {
	project := filepath.Dir(path)
	return filepath.Base(filepath.Dir(project)) == Folder && len(filepath.Base(project)) == len(Entry{}.ID())
}

const launcherStart = "#!/bin/sh\n# Written by `runclerk setup`, for a client's settings to name.\nrunclerk="

// Script returns the launcher's text.
func (e Entry) Script() string {
	return launcherStart + display.Quote(e.Executable) + `
if [ ! -x "$runclerk" ]; then
	echo "runclerk is no longer at $runclerk, so nothing was run. Ask the user to run 'runclerk setup' again." >&2
	exit 127
fi
exec "$runclerk" route ` + string(e.Client) + " " + display.Quote(e.DataDir) + " " + display.Quote(e.Root) + ` "$@"` + "\n"
}

// ExecutableOf returns the program that a launcher's text starts.
func ExecutableOf(script string) (executable string, found bool) {
	rest, isLauncher := strings.CutPrefix(script, launcherStart)
	executable, _, found = cutWord(rest)
	return executable, isLauncher && found
}

// An Action is what a launcher was started for: [ServeMCP], [AnswerHook], [Handover] or [Command].
type Action interface{ isAction() }

// ServeMCP asks for the MCP server of the project in a folder.
type ServeMCP struct{ Dir string }

// AnswerHook asks for [Entry.Hook].
type AnswerHook struct{}

// A Handover replaces this process with a program of the user's own, outside the sandbox.
type Handover struct {
	Argv []string
	// Without, if set, names a variable that the program must not get.
	Without string
}

func (ServeMCP) isAction()   {}
func (AnswerHook) isAction() {}
func (Handover) isAction()   {}
func (Command) isAction()    {}

// Read works out what a launcher's arguments ask for.
func (e Entry) Read(args []string, self Process) (Action, error) {
	switch {
	case len(args) == 1 && args[0] == HookFlag:
		return AnswerHook{}, nil
	case len(args) == 1 && args[0] == MCPFlag:
		// Claude Code has one entry for a whole repository, which may hold other projects too.
		root, _ := holding(Checkouts(e.Root), self.Dir)
		return ServeMCP{cmp.Or(root, self.Dir)}, nil
	case len(args) == 2 && args[0] == MCPFlag:
		return ServeMCP{args[1]}, nil
	case e.Client == Claude && len(args) == 1:
		return e.readClaude(args[0], self), nil
	case e.Client == Codex && len(args) == 3 && args[0] == RunFlag:
		return e.readCodex(args[1], args[2], self)
	case e.Client == Gemini && len(args) == 4 && args[0] == RunFlag && args[2] == "-c":
		return e.readGemini(strings.TrimPrefix(args[1], sessionFlag), args[3], self)
	}
	return nil, errors.New("this is for a client's settings to call, and nothing was run: use `runclerk exec`")
}

// shellVariables are those by which clients shape a command's output. No other reaches the command,
// unless [exec] grants it.
const shellVariables = "TERM COLORTERM NO_COLOR LC_CTYPE PAGER GIT_PAGER GH_PAGER GIT_EDITOR GIT_TERMINAL_PROMPT COREPACK_ENABLE_AUTO_PIN " +
	"AI_AGENT CLAUDECODE CODEX_CI GEMINI_CLI"

// command returns a command with what all clients have in common.
func (e Entry) command(text, session string, self Process) Command {
	root, _ := e.checkoutFor(self.ClientDir, self.Dir)
	exports := []string{"export", "SHELL=" + display.Quote(self.Getenv("SHELL"))}
	for name := range strings.FieldsSeq(shellVariables) {
		if value := self.Getenv(name); value != "" {
			exports = append(exports, name+"="+display.Quote(value))
		}
	}
	prelude := strings.Join(exports, " ")
	submission := wire.Submission{Client: string(e.Client), Session: session, Holder: self.Client}
	return Command{
		Exec: wire.Exec{Submission: submission, Command: []byte(text), Cwd: self.Dir, Shell: &wire.Shell{Prelude: prelude}},
		Root: root, Path: self.Getenv("PATH"), TakesInput: true, temp: e.sessionTemp(session, root),
	}
}

// readSmall reads the start of a regular file, which a command may have put there.
func readSmall(open func(string, int, os.FileMode) (*os.File, error), name string) ([]byte, error) {
	const maxBytes = 8 << 10
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return io.ReadAll(io.LimitReader(file, maxBytes))
}
