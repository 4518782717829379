package workspace

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// Written permanently records each folder that a task was allowed to write. A task may have put a program there, so no
// program in such a folder is run outside the sandbox, even for another project or worktree.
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
	links, _ := os.ReadDir(w.Dir) // The folder is missing until a task has run.
	for _, link := range links {
		if folder, err := os.Readlink(filepath.Join(w.Dir, link.Name())); err == nil {
			w.folders[folder] = true
		}
	}
}

// Add records a folder, whose path must be free of symlinks. It must succeed before a task writes there.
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
