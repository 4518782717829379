package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// A gate is the worker's side of [sandbox.Guard.Gate], for the shell commands of one worktree. A command may outlast
// any config, so it cannot be told at its start where a later task's runner will look for files. Instead its gate is
// shut while such a task runs, and only then does each of its changes wait for a verdict.
type gate struct {
	path string
	lock *os.File // nil while the gate is open
}

func newGate(scratch, root string) (*gate, error) {
	g := &gate{path: filepath.Join(scratch, "gate-"+events.Hash([]byte(root)))}
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	return g, os.WriteFile(g.path, nil, 0o600)
}

// shut returns once the changes that were passing the gate are made.
func (g *gate) shut() error {
	if g.lock != nil {
		return nil
	}
	file, err := os.Open(g.path)
	if err != nil {
		return err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("lock %s: %w", g.path, err), file.Close())
	}
	g.lock = file
	return nil
}

func (g *gate) open() {
	if g.lock != nil {
		_ = g.lock.Close() // Nothing was written.
		g.lock = nil
	}
}
