package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// closingGrace is the time between SIGTERM and SIGKILL when a session ends.
const closingGrace = 500 * time.Millisecond

// commons are what the commands of a session share, in its helper: the helper's own namespaces for processes, the
// network and IPC, and the temp space. Each lane is a [server] that runs one command at a time, in a room of its own.
type commons struct {
	everyone onlyChild // all the session's processes
	limits   events.Limits
	temp     tempSpace

	// mu is also held while a process is started or reaped, and while processes are listed. So a list cannot miss a
	// command that has processes: the topmost of them is the helper's child, and stays until it is reaped.
	mu        sync.Mutex
	running   map[commandID]*mainProcess
	lingering map[commandID]*leftovers
	watching  bool // the watcher runs
	quiet     bool // no command has run since the watcher last measured the temp folder
}

// A mainProcess is that of a running command.
type mainProcess struct {
	pid  int   // zero once it is reaped
	exit *exit // until its lane has seen that
}

// leftovers are the processes of a command that has ended.
type leftovers struct {
	gone     func(killedBy events.Limit)
	killedBy events.Limit
}

// serveSession makes the helper a session's, and returns when the worker has closed that and its processes are dead.
func (s *server) serveSession() {
	c, err := newCommons(*s.request.Session, s.isolated)
	s.answer(Result{}, err)
	if err != nil {
		return
	}
	defer c.close()
	for s.next(); !s.dismissed; s.next() {
		if s.request.Op == opCount {
			_ = s.commands.send(reply{Processes: c.count()}) // If the worker has gone, next notices.
		} else {
			s.openLane(c)
		}
	}
}

func (s *server) openLane(c *commons) {
	if len(s.stdio) != 2 { // The helper is out of descriptors, and the worker finds the lane closed.
		s.closeStdio()
		return
	}
	lane := &server{
		commands: newChannel(s.stdio[0]), questions: &questioner{channel: newChannel(s.stdio[1])},
		isolated: s.isolated, abi: s.abi, commons: c, deadline: -1,
	}
	s.stdio = nil
	go func() {
		defer lane.questions.file.Close()
		defer lane.commands.file.Close()
		lane.next()
		lane.serve()
	}()
}

func newCommons(config SessionConfig, isolated bool) (*commons, error) {
	c := &commons{
		everyone: onlyChild{isolated}, limits: config.Limits, temp: tempSpace{memory: -1, folder: config.TempDir, limit: config.Limits.TempBytes},
		running: map[commandID]*mainProcess{}, lingering: map[commandID]*leftovers{},
	}
	runtime.GOMAXPROCS(2 * runtime.GOMAXPROCS(0)) // for a second room, which is common
	if !isolated {
		return c, nil
	}
	if err := c.furnish(); err != nil {
		return nil, unavailableError{fmt.Errorf("set up the session's namespaces: %w", err)}
	}
	return c, nil
}

// furnish sets up the helper's own namespaces. Its /proc then shows the session's processes, and covers the tmpfs,
// which must be mounted somewhere for rooms to clone it.
func (c *commons) furnish() error {
	proc, err := newFilesystem("proc", noDevices|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return err
	}
	defer closeAll(proc)
	// Running commands and the background each have the limit, and every room has threads.
	spare := threadLimit(c.limits.Processes) + 2*MaxLingering*int64(brokerThreads()+2)
	capProcesses(proc, c.limits.Processes, spare)
	freePorts(proc)
	tmpfs, err := newFilesystem("tmpfs", noDevices, sizeOptions(c.limits.TempBytes)...)
	if err != nil {
		return err
	}
	defer closeAll(tmpfs)
	for _, mount := range []int{tmpfs, proc} {
		if err := unix.MoveMount(mount, "", atWorkingDirectory, "/proc", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return err
		}
	}
	if c.temp.memory, err = makeFolder(tmpfs, "shared"); err != nil {
		return err
	}
	return raiseLoopback()
}

// reapAll collects the ended children, and reports whether any child is left. The caller holds mu.
func (c *commons) reapAll() bool {
	return reapChildren(unix.WNOHANG, func(e exit) {
		for _, main := range c.running {
			if main.pid == e.pid {
				main.pid, main.exit = 0, &e
			}
		}
	})
}

// byCommand lists the session's processes by the command that they belong to. The caller holds mu.
func (c *commons) byCommand() map[commandID][]process {
	owners, families := map[int]commandID{}, map[commandID][]process{}
	for id, main := range c.running {
		owners[main.pid] = id
	}
	helper := os.Getpid()
	for _, p := range descendants() { // Parents come before their children.
		id, isMain := owners[p.PID]
		switch {
		case isMain:
		case p.stat.PPID == helper:
			id = markOf(p.PID)
		default:
			id = owners[p.stat.PPID]
		}
		owners[p.PID], families[id] = id, append(families[id], p)
	}
	return families
}

// killCommand sends SIGKILL to a command's processes, and reports whether it has any. It kills whole process groups,
// which no fork escapes, and goes on until it finds no new process. The caller holds mu.
func (c *commons) killCommand(id commandID) bool {
	killed := map[int]bool{}
	for known := -1; known < len(killed); {
		known = len(killed)
		for _, p := range c.byCommand()[id] {
			killed[p.PID] = true
			_ = unix.Kill(p.PID, unix.SIGKILL) // It may have ended.
			if p.stat.PGRP > 1 {
				_ = unix.Kill(-p.stat.PGRP, unix.SIGKILL)
			}
		}
	}
	return len(killed) > 0
}

// settle notes that a command has ended. gone is nil unless it has left processes.
func (c *commons) settle(id commandID, gone func(killedBy events.Limit)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, id)
	if gone != nil {
		c.lingering[id] = &leftovers{gone: gone}
	}
	if gone != nil || c.reapAll() {
		c.watch()
	}
}

func (c *commons) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reapAll() {
		return 0
	}
	return len(descendants())
}

// close ends every process. It keeps mu, so that no lane starts another before the helper exits.
func (c *commons) close() {
	c.mu.Lock()
	ignore := func(exit) {}
	c.everyone.signal(unix.SIGTERM)
	c.everyone.signal(unix.SIGCONT)
	for deadline := time.Now().Add(closingGrace); c.everyone.reap(ignore) && time.Now().Before(deadline); {
		time.Sleep(drainInterval)
	}
	c.everyone.kill(ignore)
}
