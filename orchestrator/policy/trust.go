package policy

import (
	stdpath "path"
	"strings"

	"github.com/runclerk/runclerk/events"
)

// Covers reports whether trust in one set of files extends to another. It does if every file that
// now defines tasks was trusted, and every trusted one is still there.
//
// Two differences need no new review. A local override may be missing, as it is in a fresh worktree. And a file outside
// the project may appear or vanish if the same content was trusted under the same base name, since a worktree has other
// parent folders: often the main checkout itself.
func Covers(trusted, current []events.File) bool {
	type content struct{ name, digest string }
	exact, anywhere := map[events.File]bool{}, map[content]bool{}
	for _, f := range trusted {
		if f.Role != events.RoleData {
			exact[f], anywhere[content{stdpath.Base(f.Path), f.Digest}] = true, true
		}
	}
	for _, f := range current {
		known := exact[f] || outside(f) && anywhere[content{stdpath.Base(f.Path), f.Digest}]
		if !known && f.Role != events.RoleData {
			return false
		}
		delete(exact, f)
	}
	for f := range exact {
		if f.Role != events.RoleOverride && !outside(f) {
			return false
		}
	}
	return true
}

func outside(f events.File) bool { return strings.HasPrefix(f.Path, "/") }
