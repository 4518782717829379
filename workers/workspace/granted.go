package workspace

import (
	"os"
	"path/filepath"

	"github.com/runclerk/runclerk/events/lazy"
)

var fileName = lazy.Regexp(`[^/.]\.[A-Za-z][A-Za-z0-9]*$`)

// NamesFile reports whether an entry of a write grant means a file, should it not exist yet: its
// name has an extension. A final slash makes any entry a folder.
func NamesFile(entry string) bool { return fileName().MatchString(entry) }

// Provide creates an empty file or folder where nothing exists, since only what exists can be granted.
func Provide(path string, file bool) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if !file {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return f.Close()
}
