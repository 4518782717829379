package route

import (
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
	"github.com/runclerk/runclerk/workers/files"
)

// A Process is one that a client has started, with what it can tell of that client.
type Process struct {
	Getenv func(string) string
	Dir    string // free of symlinks

	Client wire.Holder
	// Where the system does not tell these, they are empty.
	ClientDir, ClientProgram string
}

// ThisProcess describes the running process. Its client is the nearest ancestor that is not a shell.
func ThisProcess(client Client) Process {
	dir, _ := os.Getwd() // If it is gone, the command starts at the project's root.
	self := Process{Getenv: os.Getenv}
	if dir != "" {
		self.Dir = files.Real(dir)
	}
	pid, err := strconv.Atoi(os.Getenv(claudeProcessVariable))
	if client != Claude || err != nil {
		pid = aboveShells(os.Getppid())
	}
	self.Client = holder.Of(pid)
	if process, err := procfs.NewProc(pid); err == nil {
		self.ClientDir, _ = process.Cwd()
		self.ClientProgram, _ = process.Executable()
	}
	return self
}

func aboveShells(pid int) int {
	for {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return pid
		}
		stat, err := process.Stat()
		if err != nil || !slices.Contains([]string{"sh", "dash", "bash", "zsh", "fish"}, stat.Comm) {
			return pid
		}
		pid = stat.PPID
	}
}
