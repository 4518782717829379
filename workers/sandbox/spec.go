// Package sandbox runs a process so that it reaches only what a [View] shows it.
// It decides nothing: it knows no projects, runners or grants, and it never weakens by itself.
//
// Commands run under a helper: this binary, started again, which stays between commands. At the
// full level it is PID 1 of its own namespaces, and one of its threads turns a view into a room:
// private mounts, network and IPC, with Landlock and seccomp on top. Under a [Guard], other
// threads change files on the command's behalf. Building a room costs several
// times what a short task does, so it is kept while the view stays equal, the host's files stay
// the same files, and what tasks leave can be wiped. At the other levels the helper is a subreaper.
//
// A [Session] has a helper of its own, which serves several commands at once and keeps what they leave.
package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

// ErrLost says that the helper died under a command that may have started: its outcome is unknown.
var ErrLost = errors.New("the sandbox's helper process died while the task was running")

// A MissingPinError says that a command never started, since a pin's file had been removed or replaced by something else.
type MissingPinError struct{ Path string }

func (e MissingPinError) Error() string { return e.Path + " is no longer a regular file" }

// ErrDeadline says that the helper killed a command, since its [Deadline] had passed.
var ErrDeadline = errors.New("the sandbox killed it at its deadline")

// ErrKill kills the command with no grace, if it is the cause of the context's end. Run then returns [ErrLost].
var ErrKill = errors.New("killed it")

// A View lists what a process can reach. Besides what is listed, the process has the system folders read-only, and its
// own /proc, /dev, /tmp and loopback.
//
// Paths are absolute and free of symlinks. Where two nest, the deeper one decides;
// of two mounts at one path, the later.
// Commands with equal views may share prepared namespaces, one after another.
type View struct {
	Level events.Level
	// Owner keeps apart views that are otherwise equal: nothing passes between two owners.
	Owner  string
	Mounts []Mount
	Pins   []Pin
	Guard  Guard
	// Links lists symlinks to make at the full level. One that would lie in a mount, or in /tmp itself, is left out.
	Links []Link
	// Hide lists paths that must stay out of sight although a mount or a system folder holds them.
	Hide []string
	// Sockets lists the host's unix sockets that the process may connect to.
	Sockets []string
	// Ports lists the TCP ports that the process may listen on at the landlock level, where the
	// loopback is the host's. The other levels need no such list.
	Ports  []uint16
	Limits events.Limits // memory, processes and temp space; time and output are the caller's
}

// A Mount shows a host file or folder. One that does not exist is left out.
type Mount struct {
	Path string
	// Source is the host path to show at Path, if that is not Path itself.
	// Only the full level can move a path; the others grant Source where it is.
	Source   string
	Writable bool
}

// A Link gives something in the view a second name, and so shows nothing more.
type Link struct{ Path, Target string }

// A Pin shows fixed bytes at Path, read-only, whatever the host's file holds by now.
// Neither the file nor its parent folders can be renamed or removed. While the host's file has those
// bytes, it is that very file, with its inode, mode and times. Only the full level pins.
type Pin struct {
	Path       string
	Content    []byte // must not be modified once given to Run, which keeps it to compare views
	Executable bool
}

// A Command is a process to run in a view.
type Command struct {
	Argv []string // Argv[0] is an absolute path
	Env  []string // the whole environment
	Dir  string

	Stdin          io.Reader // nil gives /dev/null
	Stdout, Stderr io.Writer

	// Umask, if not nil, takes the place of [UsualUmask].
	Umask *fs.FileMode
	// Grace is how long the command's other processes get to end by themselves, once the main one has.
	Grace time.Duration

	// Signals, if not nil, carries signals for the process group of the command's main process.
	Signals <-chan syscall.Signal

	// Deadline, if not nil, kills the command when it passes. Run then returns [ErrDeadline].
	Deadline *Deadline

	// Judge decides for the view's guard, as long as a process of the command lives. If it is nil, all that it would be asked is refused.
	Judge Judge

	// Network, if not nil, connects the process to the outside while it runs.
	Network Network
	// HostPorts lists the TCP ports that the process may connect to at the landlock level, beyond
	// those on which Network listens.
	HostPorts []uint16
}

// UsualUmask is that of a command which names none.
const UsualUmask fs.FileMode = 0o022

// Network is the only way in or out of a sandbox's private loopback.
type Network interface {
	// Attach is called before the process starts. It returns variables to add to the process's
	// environment, and a function that is called once the whole process tree has ended.
	Attach(Loopback) (env []string, detach func(), err error)
}

// Loopback opens TCP sockets on the loopback interface that a process sees.
type Loopback interface {
	// Private reports whether that interface is the sandbox's own, and not the host's.
	Private() bool
	// Listen listens on 127.0.0.1. Port 0 picks a free port.
	Listen(port uint16) (net.Listener, error)
	// Dial connects to a port that the process listens on.
	Dial(port uint16) (net.Conn, error)
}

// A Result says how a command ended. No process of its tree is left, unless it ran in a [Session].
type Result struct {
	ExitCode int    // 128 plus the signal's number, if a signal ended it
	Signal   string // such as "SIGKILL"
	Limit    events.Limit
	Usage    events.Usage
	// ChangedPin, if set, is a pin that the host changed while the command was reading it.
	// The command was killed, so that it would not act on the new bytes.
	ChangedPin string

	gone <-chan struct{} // nil, unless it left processes in a session
}

// WhenGone calls f once no process of the command is left. That is before it returns, unless the
// command left some in a [Session].
func (r Result) WhenGone(f func()) {
	if r.gone == nil {
		f()
		return
	}
	panics.Go("releasing what a command held", func() {
		<-r.gone
		f()
	})
}

// A SessionConfig describes a [Session].
type SessionConfig struct {
	Level events.Level // that of every view in it
	// Limits bound the temp space, and all that its commands have left running. A running command has its view's.
	Limits events.Limits
	// TempDir is a folder of the host's that counts as temp space. Views must mount it.
	TempDir string
}

// MaxLingering is how many commands of a [Session] may have processes in the background. Those of a further command
// end with it.
const MaxLingering = 64

// ErrSessionGone says that a command never started, since its [Session] was closed or had lost its helper.
var ErrSessionGone = errors.New("the session's sandbox ended just as this was to start, so nothing was run: ask again")
