package route

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/files"
)

// A Repository is where git keeps a project. Its fields are empty if git does not.
type Repository struct {
	Top    string // of the worktree
	Common string // the folder that all worktrees share
}

// FindRepository returns the repository at or above a folder. It runs no program.
func FindRepository(dir string) Repository {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		dotGit := filepath.Join(dir, ".git")
		if files.IsDir(dotGit) {
			return Repository{dir, files.Real(dotGit)}
		}
		if own, found := readPointer(dotGit); found {
			if common, linked := readPointer(filepath.Join(own, "commondir")); linked {
				return Repository{dir, common}
			}
			return Repository{dir, own}
		}
	}
	return Repository{}
}

// readPointer returns the path in one of git's files that hold nothing else.
func readPointer(file string) (path string, found bool) {
	data, err := readSmall(os.OpenFile, file)
	path = strings.TrimPrefix(strings.TrimRight(string(data), "\r\n"), "gitdir: ")
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return files.Real(path), err == nil
}

// Checkouts returns a project's root in each worktree of its repository, the main one first.
func Checkouts(root string) []string {
	repo := FindRepository(root)
	if repo.Top == "" {
		return []string{root}
	}
	tops := []string{filepath.Dir(repo.Common)}
	linked, _ := os.ReadDir(filepath.Join(repo.Common, "worktrees")) // Most have none.
	for _, entry := range linked {
		if dotGit, found := readPointer(filepath.Join(repo.Common, "worktrees", entry.Name(), "gitdir")); found {
			tops = append(tops, filepath.Dir(dotGit))
		}
	}
	var roots []string
	for _, top := range append(tops, repo.Top) {
		there := filepath.Join(top, strings.TrimPrefix(root, repo.Top))
		if !slices.Contains(roots, there) && files.IsDir(there) && FindRepository(top) == (Repository{top, repo.Common}) {
			roots = append(roots, there)
		}
	}
	return roots
}

// holding returns the innermost of the roots that holds a folder.
func holding(roots []string, dir string) (root string, found bool) {
	for _, candidate := range roots {
		if files.Within(candidate, dir) && len(candidate) > len(root) {
			root, found = candidate, true
		}
	}
	return root, found
}

// checkoutFor returns the checkout that a command runs under: the one that its client works in, wherever
// the command starts. Clients also make worktrees inside that for subagents, and a desktop app works in none.
func (e Entry) checkoutFor(clientDir, commandDir string) (root string, found bool) {
	roots := Checkouts(e.Root)
	clients, clientIsIn := holding(roots, clientDir)
	commands, commandIsIn := holding(roots, commandDir)
	switch {
	case commandIsIn && (!clientIsIn || files.Within(clients, commands)):
		return commands, clientIsIn
	case clientIsIn:
		return clients, true
	}
	return e.Root, false
}
