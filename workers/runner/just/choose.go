package just

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

const justfileVariable = "TASK_MCP_JUSTFILE"

// choose returns the justfile that replaces the one in the project's root, or "" if none does. The
// source's own choice comes first, then its variables, then those of the project's settings file.
func choose(w *files.Watch, root string, source wire.Source, settings wire.Env) (string, error) {
	given := cmp.Or(source.Justfile, source.Env[justfileVariable])
	path := source.Env.Expand(cmp.Or(given, settings[justfileVariable]))
	if path == "" {
		return "", nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(root, path)
	}
	// just quotes a file that it cannot parse, so an agent must not be able to name any file at all.
	name := strings.ToLower(filepath.Base(files.Real(path)))
	exists, isDir := w.Kind(path)
	switch {
	case source.Justfile != "" && !strings.Contains(name, "justfile") && !strings.HasSuffix(name, ".just"):
		return "", wire.Errorf(wire.InvalidRequest, "%s is not a justfile: its name must hold \"justfile\" or end in .just", path)
	case given == "" && !files.Within(root, files.Real(path)):
		return "", wire.Errorf(wire.InvalidConfig, "%s in %s must name a file inside the project", justfileVariable, wire.SettingsFile)
	case !exists || isDir:
		return "", wire.Errorf(wire.NoProject, "there is no justfile at %s", path)
	}
	return filepath.Clean(path), files.CheckAllowed(source.Env, path)
}

// MainFile returns the absolute path of the justfile that a catalog was made from, or "".
func MainFile(root string, catalog wire.Catalog) string {
	for _, r := range catalog.Runners {
		switch {
		case r.Name != Name || r.File == "":
		case filepath.IsAbs(r.File):
			return r.File
		default:
			return filepath.Join(root, r.File)
		}
	}
	return ""
}
