package worktree

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/runner"
)

var dotenvName = lazy.Regexp(`^(\.env(\..+)?|.+\.env)$`)

// unsent returns the config and dotenv files that a local run would have, and the snapshot lacks.
// Listing every folder would cost as much as the scan, so most are asked only for the usual names.
func unsent(files *snapshot.Tree, runners runner.Registry) (names []string) {
	folders, local := []string{"."}, []string{".env", ".env.local"}
	var inherited []string
	for _, spec := range runners {
		folders = append(folders, spec.Files.Folders...)
		local = append(local, spec.Files.Local...)
		inherited = append(inherited, spec.Files.Inherited...)
	}
	isConfig := func(name string) bool {
		return dotenvName().MatchString(name) || slices.ContainsFunc(runners, func(spec runner.Spec) bool { return spec.Files.IsConfig(name) })
	}
	look := func(dir string, candidates ...string) {
		for _, candidate := range candidates {
			if name := path.Join(dir, candidate); !files.Has(name) {
				if info, err := os.Stat(filepath.Join(files.Path, name)); err == nil && !info.IsDir() {
					names = append(names, name)
				}
			}
		}
	}
	for _, dir := range folders {
		entries, _ := os.ReadDir(filepath.Join(files.Path, dir)) // Most of these folders do not exist.
		for _, entry := range entries {
			if isConfig(entry.Name()) {
				look(dir, entry.Name())
			}
		}
	}
	for dir := range files.Folders() {
		look(dir, local...)
	}
	for dir, up := files.Path, ".."; dir != filepath.Dir(dir); dir, up = filepath.Dir(dir), up+"/.." {
		look(up, inherited...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
