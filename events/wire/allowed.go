package wire

import (
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/tree"
)

// CheckAllowed returns an error if TASK_MCP_ALLOWED_DIRS is set and path lies in none of its folders.
func CheckAllowed(env Env, path string) error {
	list := strings.TrimSpace(env["TASK_MCP_ALLOWED_DIRS"])
	if list == "" {
		return nil
	}
	for dir := range strings.SplitSeq(list, ",") {
		if dir = env.Expand(strings.TrimSpace(dir)); filepath.IsAbs(dir) && tree.Within(tree.Real(filepath.Clean(dir)), tree.Real(path)) {
			return nil
		}
	}
	return Errorf(OutsideAllowed, "%s is outside the allowed directories (TASK_MCP_ALLOWED_DIRS=%s): use a project inside one, or have the user add it as an absolute path", path, list)
}

// Expand returns a path with a leading ~ replaced by the home.
func (e Env) Expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(e["HOME"], path[1:])
	}
	return path
}
