package worktree

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// settings matches the names of the files that runners and dotenv loaders read.
var settings = regexp.MustCompile(`^(\.env(\..+)?|.+\.env|\.?mise(rc)?(\..+)?\.toml|config(\..+)?\.toml|\.tool-versions|(?i:\.?justfile)|.+\.just)$`)

// unsent returns the config and dotenv files that a local run would have, and the snapshot lacks.
// Listing every folder would cost as much as the scan, so most are asked only for the usual names.
func unsent(files *snapshot.Tree) (names []string) {
	look := func(dir string, candidates ...string) {
		for _, candidate := range candidates {
			if name := path.Join(dir, candidate); !files.Has(name) {
				if info, err := os.Stat(filepath.Join(files.Path, name)); err == nil && !info.IsDir() {
					names = append(names, name)
				}
			}
		}
	}
	for _, dir := range []string{".", ".config", ".config/mise", ".mise", "mise"} {
		entries, _ := os.ReadDir(filepath.Join(files.Path, dir)) // Most of these folders do not exist.
		for _, entry := range entries {
			if settings.MatchString(entry.Name()) {
				look(dir, entry.Name())
			}
		}
	}
	for dir := range files.Folders() {
		look(dir, ".env", ".env.local", "mise.local.toml")
	}
	for dir, up := files.Path, ".."; dir != filepath.Dir(dir); dir, up = filepath.Dir(dir), up+"/.." {
		look(up, "mise.toml", ".mise.toml", "mise.local.toml", ".config/mise.toml", ".tool-versions")
	}
	slices.Sort(names)
	return slices.Compact(names)
}
