package machine

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A Caller is the process that waits for an attached command, as that command sees it.
type Caller struct {
	Stdin   io.Reader
	Signals chan syscall.Signal
	// Closed is set for a stream that nobody reads any more.
	Closed [2]atomic.Bool
}

// ErrOutputLimit halts an attached command. Its caller reads the stored output, so a gap in that would corrupt a pipe.
var ErrOutputLimit = errors.New("it was stopped at its output limit, so its output is cut short: " +
	"send it to a file inside the command, or raise output under [exec] in runclerk.toml")

// attach connects a process to the caller that waits for it, if there is one.
func (x *execution) attach(cmd *sandbox.Command) {
	if x.caller == nil {
		return
	}
	cmd.Signals, cmd.Umask = x.caller.Signals, x.request.Attached.Umask
	if x.request.Attached.Stdin {
		cmd.Stdin = x.caller.Stdin
	}
	cmd.Stdout = &closable{cmd.Stdout, &x.caller.Closed[frame.Stdout]}
	cmd.Stderr = &closable{cmd.Stderr, &x.caller.Closed[frame.Stderr]}
	if x.request.Attached.OnePipe {
		cmd.Stderr = cmd.Stdout
	}
}

// A closable is a stream whose pipe the sandbox closes once the caller's reader has gone.
type closable struct {
	io.Writer
	closed *atomic.Bool
}

func (c *closable) Write(p []byte) (int, error) {
	if c.closed.Load() {
		return 0, syscall.EPIPE
	}
	return c.Writer.Write(p)
}

// linksToFolder returns the symlinks outside the project through which the caller has reached its folder.
func (x *execution) linksToFolder() (links []sandbox.Link) {
	if x.request.Attached == nil || x.request.Remote() || !filepath.IsAbs(x.request.Attached.PWD) {
		return nil
	}
	reached := "/"
	for name := range strings.SplitSeq(x.request.Attached.PWD, "/") {
		path := filepath.Join(reached, name)
		target, err := filepath.EvalSymlinks(path)
		if err != nil || files.Within(x.project.place.Root, path) {
			break
		}
		if target != path {
			links = append(links, sandbox.Link{Path: path, Target: target})
		}
		reached = target
	}
	return links
}

// shellFolder returns the name that a shell has for the folder in which it starts, given where it sees the project's root.
// The shell checks that name, and takes the folder's real path if the sandbox lacks a symlink on the way.
func (x *execution) shellFolder(root string) string {
	attached := x.request.Attached
	switch {
	case attached == nil || attached.PWD == "":
		return x.startFolder(root)
	case files.Within(x.request.Dir, attached.PWD):
		return filepath.Join(root, strings.TrimPrefix(attached.PWD, x.request.Dir))
	}
	return attached.PWD
}
