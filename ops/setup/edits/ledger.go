package edits

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/workers/files"
)

// A Ledger remembers what was added to which file for one project.
type Ledger struct {
	Dir     string // holds the entries of every project; they may quote credentials
	Project string // its root, free of symlinks
	// Worktrees are its roots in linked worktrees, if their files are edited too.
	Worktrees []string
}

// An entry is one file as a change found it and left it.
type entry struct {
	Before  content  `json:"before"`
	After   content  `json:"after"`
	Folders []string `json:"folders,omitempty"` // made for it, the deepest first
}

// undo returns a file without the change.
func (e *entry) undo(change Change, now content) (content, error) {
	switch {
	case now.equal(e.After):
		return e.Before, nil
	case !now.Exists:
		return now, nil
	}
	text, err := change.Remove(now.text(), e.Before.text(), e.After.text())
	if text == "" && !e.Before.Exists {
		return content{}, err
	}
	return now.rewritten(text), err
}

func (l Ledger) entryPath(path string) string {
	return filepath.Join(l.Dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(l.Project+"\x00"+path))))
}

// load returns nil if nothing was added to a file.
func (l Ledger) load(path string) (known *entry, err error) {
	data, err := os.ReadFile(l.entryPath(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	if err != nil {
		return nil, fmt.Errorf("the note of what was added to it cannot be read, so delete %s: %w", l.entryPath(path), err)
	}
	return known, nil
}

// Apply makes the edits in order, and stops at the first that fails.
func (l Ledger) Apply(edits ...Edit) error {
	for _, edit := range edits {
		if err := l.apply(edit); err != nil {
			return fmt.Errorf("cannot %s %s: %w", edit.Verb(), edit.Path, err)
		}
	}
	// One file's folder may hold another of the files.
	for _, edit := range edits {
		for _, folder := range edit.folders {
			_ = os.Remove(folder) // One that has other files by now stays.
		}
	}
	return nil
}

// apply orders its steps so that a crash leaves no addition that the ledger lacks.
func (l Ledger) apply(edit Edit) error {
	now, err := read(edit.Path)
	if err != nil {
		return err
	}
	if !now.equal(edit.before) {
		return errors.New("it has changed meanwhile, so run this again")
	}
	if edit.entry == nil {
		if err := write(edit.Path, edit.after, edit.mode); err != nil {
			return err
		}
		return write(l.entryPath(edit.Path), content{}, 0)
	}
	data, _ := json.Marshal(edit.entry) // Its fields always encode.
	if err := write(l.entryPath(edit.Path), content{Exists: true, Bytes: data}, 0o600); err != nil {
		return err
	}
	return write(edit.Path, edit.after, edit.mode)
}

// write replaces a file in one step, and keeps its mode and any symlink that leads to it.
func write(path string, c content, newMode fs.FileMode) error {
	path = files.Real(path)
	if !c.Exists {
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, c.Bytes, newMode, renameio.WithTempDir(filepath.Dir(path)), renameio.WithExistingPermissions())
}
