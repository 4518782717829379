package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// A start-up script reaches the shell in variables, since the sandbox does not show its file.
// Linux allows 128 KiB in each, and usually 2 MiB in all.
const (
	startupPartBytes = 120 << 10
	maxStartupBytes  = 1536 << 10
)

// clientShellCall returns the call that runs a command as an agent's client would have.
func (x *execution) clientShellCall(client wire.Shell) (runner.Call, error) {
	var preferred []string
	if filepath.Base(client.Program) == "zsh" {
		preferred = append(preferred, "zsh")
	}
	program, err := x.project.findShell(preferred...)
	if err != nil {
		return runner.Call{}, err
	}
	startup, err := readStartup(client.Startup)
	if err != nil {
		return runner.Call{}, err
	}
	name := program // The shell starts its messages with this.
	if filepath.Base(client.Program) == filepath.Base(program) {
		name = client.Program
	}
	script, env := clientScript(client, startup)
	call := x.config.Shell([]string{program, "-c", script, name, string(x.inputs.Command)})
	maps.Copy(env, call.Env)
	call.Env = env
	return call, nil
}

func readStartup(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist): // There is none, or it was deleted: the client would go on without it too.
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxStartupBytes:
		return nil, wire.Errorf(wire.LimitExceeded, "the client's copy of your shell's functions, %s, is not a file of at most %d KiB: "+
			"define fewer in the shell's start-up files while an agent runs them", path, maxStartupBytes>>10)
	}
	return os.ReadFile(path)
}

// clientScript returns a script that runs its first argument, and the variables that it needs.
// It adds no line, so that the shell's messages have the line numbers that they would have had.
func clientScript(client wire.Shell, startup []byte) (script string, env wire.Env) {
	env = wire.Env{}
	steps := []string{"__runclerk_command=$1", "shift"}
	var parts []string
	for part := range slices.Chunk(startup, startupPartBytes) {
		name := fmt.Sprint("RUNCLERK_STARTUP_", len(parts))
		parts, env[name] = append(parts, name), string(part)
	}
	if len(parts) > 0 {
		steps = append(steps, "__runclerk_path=$PATH", "__runclerk_startup=$"+strings.Join(parts, "$"), "unset "+strings.Join(parts, " "),
			`eval "$__runclerk_startup" 2>/dev/null`, "PATH=$__runclerk_path", "unset __runclerk_path __runclerk_startup")
	}
	if client.Prelude != "" {
		steps = append(steps, client.Prelude)
	}
	script = strings.Join(append(steps, `eval "$__runclerk_command"`), "; ")
	if client.FolderFile != "" {
		script += " && { pwd -P >| " + display.Quote(client.FolderFile) + " || true; } 2>/dev/null"
	}
	return script, env
}
