// Package edits adds runclerk's part to a person's own files, and takes exactly that back later.
// It plans first, so that the person can be shown every edit before any is made.
//
// It knows no file's syntax: a [Change] brings that. It never writes over a file that has changed since the plan.
package edits

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/workers/files"
)

// A Change is runclerk's part of one file. Its functions get and return UTF-8 text with plain
// newlines, and a file that does not exist is the empty text.
type Change struct {
	Path    string // absolute
	Purpose string // a few words for the person
	// Mode is that of the file if it is new. Zero is for one that anyone may read.
	Mode fs.FileMode
	// Add returns the text with the part in it. If that is there already, it returns the text as it is.
	Add func(text string) (string, error)
	// Remove takes the part out of a file that has been edited since. before and after are the text
	// as Add found it and left it, so what is in both is the person's own.
	Remove func(text, before, after string) (string, error)
}

// IsMade reports whether the file has the part.
func (c Change) IsMade() (bool, error) {
	now, err := read(c.Path)
	if err != nil {
		return false, err
	}
	text, err := c.Add(now.text())
	return text == now.text(), err
}

// An Edit is a planned change to one file.
type Edit struct {
	Path    string
	Purpose string

	before, after content
	mode          fs.FileMode
	entry         *entry   // what the ledger holds afterwards; nil for nothing
	folders       []string // to remove afterwards, if they are empty
}

// Verb says what happens to the file.
func (e Edit) Verb() string {
	switch {
	case !e.before.Exists:
		return "create"
	case !e.after.Exists:
		return "delete"
	}
	return "edit"
}

// A content is a file's bytes, or its absence.
type content struct {
	Exists bool   `json:"exists"`
	Bytes  []byte `json:"bytes,omitempty"`
}

func (c content) equal(other content) bool {
	return c.Exists == other.Exists && bytes.Equal(c.Bytes, other.Bytes)
}

const byteOrderMark = "\uFEFF"

func (c content) text() string {
	decoded, _ := textfile.Decode(c.Bytes) // It replaces what it cannot decode.
	if c.hasCRLF() {
		return strings.ReplaceAll(string(decoded), "\r\n", "\n")
	}
	return string(decoded)
}

func (c content) hasCRLF() bool {
	lines := bytes.Count(c.Bytes, []byte("\n"))
	return lines > 0 && lines == bytes.Count(c.Bytes, []byte("\r\n"))
}

// rewritten returns the file with another text, saved in the same way.
func (c content) rewritten(text string) content {
	if text == c.text() {
		return c
	}
	if c.hasCRLF() {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if bytes.HasPrefix(c.Bytes, []byte(byteOrderMark)) {
		text = byteOrderMark + text
	}
	return content{Exists: true, Bytes: []byte(text)}
}

const maxFileBytes = 64 << 20

func read(path string) (content, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content{}, nil
	case err != nil:
		return content{}, err
	case !info.Mode().IsRegular() || info.Size() > maxFileBytes:
		return content{}, fmt.Errorf("it is not a regular file of at most %d MiB", maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	return content{Exists: true, Bytes: data}, err
}

// PlanAdd returns the edits that make the changes. A file that cannot be read or understood gets
// none, and is one of the problems.
func (l Ledger) PlanAdd(changes ...Change) (edits []Edit, problems []error) {
	return l.plan(changes, func(change Change, now content, known *entry) (Edit, error) {
		text, err := change.Add(now.text())
		if err != nil {
			return Edit{}, err
		}
		added := &entry{Before: now, After: now.rewritten(text), Folders: missingFolders(change.Path)}
		if known != nil && !added.After.equal(now) { // An earlier run's part is not the person's own.
			added.Folders = append(added.Folders, known.Folders...)
			added.Before, err = known.undo(change, now)
		}
		return Edit{after: added.After, entry: added}, err
	})
}

// PlanRemove returns the edits that take back those of the changes that were made.
func (l Ledger) PlanRemove(changes ...Change) (edits []Edit, problems []error) {
	return l.plan(changes, func(change Change, now content, known *entry) (Edit, error) {
		if known == nil {
			return Edit{after: now}, nil
		}
		after, err := known.undo(change, now)
		return Edit{after: after, folders: known.Folders}, err
	})
}

// A planner decides what a file should hold, given what it holds now and the ledger's entry, which may be nil.
type planner func(change Change, now content, known *entry) (Edit, error)

func (l Ledger) plan(changes []Change, decide planner) (edits []Edit, problems []error) {
	for _, change := range changes {
		edit, err := l.planOne(change, decide)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s is left alone: %w", change.Path, err))
		} else if !edit.after.equal(edit.before) {
			edits = append(edits, edit)
		}
	}
	return edits, problems
}

func (l Ledger) planOne(change Change, decide planner) (Edit, error) {
	// A person may link their own settings to anywhere. A link in a project could be anyone's.
	for _, root := range append([]string{l.Project}, l.Worktrees...) {
		if target := files.Real(change.Path); files.Within(root, change.Path) && !files.Within(root, target) {
			return Edit{}, fmt.Errorf("a symlink leads from it to %s, outside the project: copy the file in", target)
		}
	}
	now, err := read(change.Path)
	if err != nil {
		return Edit{}, err
	}
	known, err := l.load(change.Path)
	if err != nil {
		return Edit{}, err
	}
	edit, err := decide(change, now, known)
	edit.Path, edit.Purpose, edit.before = change.Path, change.Purpose, now
	edit.mode = cmp.Or(change.Mode, 0o644)
	return edit, err
}

// missingFolders returns those that writing a file would create, the deepest first.
func missingFolders(path string) (folders []string) {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			return folders
		}
		folders = append(folders, dir)
	}
}
