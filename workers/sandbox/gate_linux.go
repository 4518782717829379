package sandbox

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// A gate is the helper's side of [Guard.Gate]. It holds a shared lock on that file for as long as any call is
// passing, so the worker's exclusive lock waits for those calls and keeps out later ones.
type gate struct {
	fd int

	mu      sync.Mutex
	passing int
}

// openGate must be called while the host's files are in sight. It returns nil for a guard that has no gate.
func openGate(path string) (*gate, error) {
	if path == "" {
		return nil, nil
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &gate{fd: fd}, nil
}

// enter reports whether the gate is open. If so, it stays open until leave is called.
func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.passing == 0 && unix.Flock(g.fd, unix.LOCK_SH|unix.LOCK_NB) != nil {
		return false
	}
	g.passing++
	return true
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passing--
	if g.passing == 0 {
		_ = unix.Flock(g.fd, unix.LOCK_UN) // That cannot fail on an open file.
	}
}

func (g *gate) close() {
	if g != nil {
		closeAll(g.fd)
	}
}
