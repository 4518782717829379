package files

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

var validHead = lazy.Regexp(`^(ref:\s*refs/|[0-9a-f]{40})`)

// HasRepository reports whether a folder's .git is, or links to, what git would take for a
// repository. Other sandboxes leave empty ones about, even in /tmp.
func HasRepository(w *Watch, folder string) bool {
	gitFolder := filepath.Join(folder, ".git")
	exists, isDir := w.Kind(gitFolder)
	if !exists {
		return false
	}
	if isDir {
		return isGitFolder(w, gitFolder)
	}
	content, _, _ := w.Read(gitFolder) // An unreadable link leads nowhere.
	target, isLink := strings.CutPrefix(strings.TrimSpace(string(content)), "gitdir: ")
	if !filepath.IsAbs(target) {
		target = filepath.Join(folder, target)
	}
	return isLink && isGitFolder(w, target)
}

func isGitFolder(w *Watch, folder string) bool {
	names, _ := w.List(folder, func(name string) bool { return name == "commondir" || name == "objects" || name == "refs" })
	if len(names) < 2 && !slices.Contains(names, "commondir") {
		return false
	}
	// A good HEAD is not watched, since it changes with every switch of branch.
	head := filepath.Join(folder, "HEAD")
	content, _ := readRegular(head)
	if !validHead().Match(content) {
		content, _, _ = w.Read(head)
	}
	return validHead().Match(content)
}
