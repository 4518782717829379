// Package setup finds what a project or a machine lacks for a first run, and edits the files that
// mend it. It asks no questions and trusts nothing: a front end asks the person first, and an edit
// to a project still needs their review.
package setup

import (
	"errors"
	"io/fs"
	"os"

	"github.com/runclerk/runclerk/events/textfile"
)

// editText rewrites a text file. One that does not exist counts as empty, and is created with mode.
func editText(path string, mode os.FileMode, edit func(string) (string, error)) error {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content, err = textfile.Decode(content)
	if err != nil {
		return err
	}
	text, err := edit(string(content))
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), mode)
}
