package route

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/attach"
	"github.com/runclerk/runclerk/workers/files"
)

// A Command is one that an agent has typed, to be run in the sandbox.
type Command struct {
	Exec       wire.Exec // all but its source
	Root       string    // of the project that it runs under, wherever it starts
	Path       string    // the PATH that it would have had
	TakesInput bool

	temp       string // its session's temp folder
	folderFile string // where the client looks for the folder that it has ended in, if it does
}

// IsPrivate reports whether a variable is a client's own credential, which no grant may pass to a command.
func IsPrivate(name string) bool {
	ofClient := strings.HasPrefix(name, "CLAUDE_") || strings.HasPrefix(name, "CODEX_") || strings.HasPrefix(name, "GEMINI_CLI_")
	return ofClient && (strings.Contains(name, "TOKEN") || strings.Contains(name, "SOCKET") || strings.Contains(name, "KEY"))
}

// Run runs the command, and returns its exit code. The caller's client must be a local one, with the command's Path.
func (c Command) Run(ctx context.Context, caller attach.Caller) int {
	if !c.TakesInput {
		caller.Stdin = nil
	}
	c.Exec.Source = caller.Client.Source(c.Root)
	c.Exec.Source.Chosen = true
	if c.folderFile == "" {
		return caller.Shell(ctx, c.Exec)
	}
	name := ".folder-" + rand.Text()
	c.Exec.Shell.FolderFile = filepath.Join(c.temp, name)
	code := caller.Shell(ctx, c.Exec)
	_ = c.passOnFolder(name) // A command that fails or exits names none, and the client then stays where it was.
	return code
}

// passOnFolder tells the client where the command has ended. The command wrote that, so it is read with care.
func (c Command) passOnFolder(name string) error {
	temps, err := os.OpenRoot(filepath.Dir(c.temp))
	if err != nil {
		return err
	}
	defer temps.Close()
	temp, err := temps.OpenRoot(filepath.Base(c.temp))
	if err != nil {
		return err
	}
	defer temp.Close()
	defer temp.Remove(name) //nolint:errcheck // It goes with its session at the latest.
	line, err := readSmall(temp.OpenFile, name)
	if dir := strings.TrimSuffix(string(line), "\n"); err != nil || !filepath.IsAbs(dir) || !files.IsDir(dir) {
		return err
	}
	return os.WriteFile(c.folderFile, line, 0o600)
}

func (e Entry) sessionTemp(session, root string) string {
	return files.SessionTemp(e.DataDir, session, root)
}
