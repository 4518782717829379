package workspace

import (
	"io/fs"
	"path/filepath"

	"github.com/runclerk/runclerk/events"
)

// Caches is the folder that holds each project's private home.
type Caches string

// Dir returns the folder of one project, which no other shares.
func (c Caches) Dir(project string) string {
	return filepath.Join(string(c), events.Hash([]byte(project))[:24])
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
