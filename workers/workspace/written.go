package workspace

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// Written remembers, for good, each folder that a task has been let write. A program in one may be
// a task's, so it is never run outside the sandbox: not for another project or worktree either.
type Written struct {
	Dir string // holds a symlink to each

	mu      sync.Mutex
	folders map[string]bool
}

func (w *Written) load() {
	if w.folders != nil {
		return
	}
	w.folders = map[string]bool{}
	links, _ := os.ReadDir(w.Dir) // No task has run yet.
	for _, link := range links {
		if folder, err := os.Readlink(filepath.Join(w.Dir, link.Name())); err == nil {
			w.folders[folder] = true
		}
	}
}

// Add must succeed before a task writes the folder, which is free of symlinks.
func (w *Written) Add(folder string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load()
	if w.folders[folder] {
		return nil
	}
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	if err := os.Symlink(folder, filepath.Join(w.Dir, events.Hash([]byte(folder))[:24])); err != nil && !os.IsExist(err) {
		return err
	}
	w.folders[folder] = true
	return nil
}

// Holds reports whether an absolute path lies in such a folder, or leads into one.
func (w *Written) Holds(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load()
	for _, form := range []string{filepath.Clean(path), files.Real(filepath.Dir(path)), files.Real(path)} {
		for ; form != "/"; form = filepath.Dir(form) {
			if w.folders[form] {
				return true
			}
		}
	}
	return false
}
