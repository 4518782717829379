package files

import (
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// CheckAllowed returns an error if TASK_MCP_ALLOWED_DIRS is set and path lies in none of its folders.
func CheckAllowed(env wire.Env, path string) error {
	list := strings.TrimSpace(env["TASK_MCP_ALLOWED_DIRS"])
	if list == "" {
		return nil
	}
	for dir := range strings.SplitSeq(list, ",") {
		dir = env.Expand(strings.TrimSpace(dir))
		if filepath.IsAbs(dir) && Within(Real(filepath.Clean(dir)), Real(path)) {
			return nil
		}
	}
	return wire.Errorf(wire.OutsideAllowed, "%s is outside the allowed directories (TASK_MCP_ALLOWED_DIRS=%s): use a project inside one, or have the user add it as an absolute path", path, list)
}
