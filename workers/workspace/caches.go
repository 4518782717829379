package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/runclerk/runclerk/events/tree"
)

// Caches is the folder that holds each project's private home.
type Caches string

// Dir returns the folder of one project, which no other shares.
func (c Caches) Dir(project string) string {
	return filepath.Join(string(c), tree.Sum([]byte(project))[:24])
}

// Size returns how many bytes the files under a folder hold.
func Size(dir string) (bytes int64) {
	// What cannot be read, or vanishes meanwhile, is simply not counted.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// Remove deletes a folder that tasks have written, although they made parts of it read-only, as
// Go does with its module cache.
func Remove(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	// Whatever stays locked makes the second removal say so.
	_ = fs.WalkDir(root.FS(), filepath.Base(dir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
