package mise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A staging is the folder of one install: a stand-in for the store, and fresh homes.
type staging struct {
	dir      string
	lock     *os.File // held on dir while it is in use; the kernel frees it if the worker dies
	store    string   // the user's own
	realHome string
	backend  sandbox.Backend
	// mirrored holds the paths in the stand-in that show something of the store's.
	mirrored map[string]bool
}

// newStaging also removes the folders that dead workers left.
func newStaging(host runner.Host, store string, level events.Level) (*staging, error) {
	parent := filepath.Join(files.Real(host.Scratch), "installs")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// This lock keeps others from seeing a new folder before it is locked.
	all, err := lockDir(parent, 0)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	names, _ := all.Readdirnames(0)
	for _, name := range names {
		if lock, err := lockDir(filepath.Join(parent, name), unix.LOCK_NB); err == nil {
			(&staging{dir: lock.Name(), lock: lock}).remove()
		}
	}
	s := &staging{store: store, backend: sandbox.BackendOf(level), mirrored: map[string]bool{}}
	if home := host.Env["HOME"]; filepath.IsAbs(home) {
		s.realHome = files.Real(home)
	}
	s.dir, err = os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	s.lock, err = lockDir(s.dir, 0)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"store", "asker", "installer"} {
		if err := os.Mkdir(filepath.Join(s.dir, name), 0o700); err != nil {
			s.remove()
			return nil, err
		}
	}
	return s, nil
}

// lockDir locks a folder itself, which leaves no lock file behind. Closing the result unlocks it.
func lockDir(dir string, flags int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|flags); err != nil {
		f.Close()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return f, nil
}

func (s *staging) remove() {
	_ = files.RemoveAll(s.dir) // The next install tries again.
	s.lock.Close()
}

// staged returns a path in the stand-in for the store.
func (s *staging) staged(elements ...string) string {
	return filepath.Join(s.dir, "store", filepath.Join(elements...))
}

// withHome returns a call that sees only config, with a fresh home and mise state that no task will read.
func (s *staging) withHome(call runner.Call, name string) runner.Call {
	if !s.backend.Confines {
		return call.WithEnv(nil)
	}
	home := sandbox.Mount{Path: filepath.Join(s.dir, name), Writable: true}
	if s.backend.RemapsPaths && s.realHome != "" {
		home.Path, home.Source = s.realHome, home.Path
	}
	call = call.WithEnv(wire.Env{"HOME": home.Path, "MISE_STATE_DIR": filepath.Join(home.Path, ".mise-state")})
	call.Mounts = append(slices.DeleteFunc(slices.Clone(call.Mounts), func(m sandbox.Mount) bool { return m.Writable }), home)
	call.ConfigOnly = true
	return call
}

// withStore returns a call that installs into the stand-in, where it finds the installed tools
// and plugins read-only.
func (s *staging) withStore(call runner.Call) (runner.Call, error) {
	switch {
	case !s.backend.Confines:
		return call, nil
	case s.backend.RemapsPaths:
		call.Mounts = append(call.Mounts, sandbox.Mount{Path: s.store, Source: s.staged(), Writable: true})
	default:
		call.Env["MISE_DATA_DIR"] = s.staged()
		call.Mounts = append(call.Mounts, sandbox.Mount{Path: s.staged(), Writable: true})
	}
	err := errors.Join(s.mirror(&call, "installs", 2), s.mirror(&call, "plugins", 1), s.mirror(&call, "migrations", 1))
	return call, err
}

// mirror copies a folder of the store down to a depth, and shows the folders there read-only.
// Above that depth are only mise's manifests and version links, which it rewrites as it installs.
func (s *staging) mirror(call *runner.Call, dir string, depth int) error {
	entries, err := os.ReadDir(filepath.Join(s.store, dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, os.Mkdir(s.staged(dir), 0o755)); err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		from, to := filepath.Join(s.store, name), s.staged(name)
		s.mirrored[to] = true
		switch {
		case entry.Type().IsRegular():
			var content []byte
			content, err = os.ReadFile(from)
			if err == nil {
				err = os.WriteFile(to, content, 0o644)
			}
		case !entry.IsDir():
			var target string
			target, err = os.Readlink(from)
			if err == nil {
				err = os.Symlink(target, to)
			}
		case depth > 1:
			err = s.mirror(call, name, depth-1)
		case s.backend.RemapsPaths:
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: from, Source: files.Real(from)})
			err = os.Mkdir(to, 0o755)
		default:
			err = os.Symlink(from, to)
		}
		// Another install may be moving files meanwhile.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
