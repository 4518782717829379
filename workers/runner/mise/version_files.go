package mise

import (
	"errors"
	"path/filepath"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
)

var (
	// versionFile matches the names of tools' own files that mise can take a version from, and a few more.
	versionFile = lazy.Regexp(`(?i)version$|^\.\w+rc$|^(package\.json|go\.mod|global\.json|rust-toolchain\.toml|Gemfile)$`)
	// versionByPath matches a version that is no release, but any folder of programs. mise drops
	// a "v" before it, and JSON could spell it with escapes.
	versionByPath = lazy.Regexp(`path:\S|\\u00(?:[67][[:xdigit:]]|3[aA])`)
)

// findVersionFiles watches the version files in the folders that mise looks in. One that picks a
// tool by its path defines tasks, as that line would in mise.toml.
func (m *mise) findVersionFiles() error {
	repository := m.project.Repository()
	for dir := range m.scopes {
		if !files.Within(repository, dir) {
			continue
		}
		names, _ := m.project.Watch.List(dir, versionFile().MatchString)
		for _, name := range names {
			path := filepath.Join(dir, name)
			if !m.project.MayShow(path, files.Real(path)) {
				continue
			}
			content, _, err := m.project.Watch.Read(path)
			if errors.Is(err, files.ErrTooLarge) {
				return err
			}
			if versionByPath().Match(content) {
				if _, err := m.project.Add(path, runner.Use{Runner: Name, Role: events.RoleOverride}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
