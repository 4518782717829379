// Package workspace describes a project on a worker's disk: its root, its repository, its caches, and private copies of
// it. It must start no process, and must not trust a path that a task could have written, such as the one in a .git
// file.
package workspace

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// A Place is where a project is. All its paths are absolute and free of symlinks.
type Place struct {
	Root string
	// Project is the same for every worktree of a repository, and cannot be claimed by a clone.
	Project string
	Repo    Repo
}

// A Repo is the git repository that a project lies in. The zero Repo is none.
type Repo struct {
	Top    string // of the working tree
	Dir    string // the git folder of this working tree
	Common string // the one that all the worktrees share
}

// Locate finds the project that a source means. isRoot says whether a folder has a runner's config.
// No project may hold the home or the data directory, since its tasks could write there.
func Locate(w *files.Watch, source wire.Source, dataDir string, isRoot func(*files.Watch, string) bool) (Place, error) {
	w.Kind(source.Dir)
	dir, err := filepath.EvalSymlinks(source.Dir)
	if info, statErr := os.Stat(dir); err == nil && (statErr != nil || !info.IsDir() || !filepath.IsAbs(dir)) {
		err = fmt.Errorf("%s is not a folder", dir)
	}
	if err != nil {
		return Place{}, wire.Errorf(wire.NoProject, "the path %s cannot be resolved (%v): give the project's folder", source.Dir, err)
	}
	home := files.Real(cmp.Or(source.Env["HOME"], dataDir))
	root := ""
	if source.ForShell {
		root = shellRoot(w, dir, home)
	}
	for at := dir; root == "" && !files.Within(at, home); at = filepath.Dir(at) {
		if files.HasRepository(w, at) || hasPolicy(w, at) || isRoot(w, at) {
			root = at
		}
	}
	if root == "" && source.Chosen {
		root = dir
	}
	switch {
	case files.Within(dir, home):
		return Place{}, wire.Errorf(wire.NoProject, "no project root: %s is your home or holds it, and a task could write all of that. Start in a project's own folder, or name one with -C or session_start", dir)
	case root == "":
		return Place{}, wire.Errorf(wire.NoProject, "no project root at or above %s: no folder there has a git repository, a justfile, mise config or runclerk.toml. Start in a project, or name one with -C or session_start", dir)
	case files.Within(root, dataDir) || files.Within(dataDir, root):
		return Place{}, wire.Errorf(wire.NoProject, "the project %s and runclerk's data directory %s lie one inside the other, so a task could rewrite the log: point RUNCLERK_HOME outside the project", root, dataDir)
	}
	if err := files.CheckAllowed(source.Env, root); err != nil {
		return Place{}, err
	}
	place := Place{Root: root, Project: root, Repo: findRepo(w, root, home)}
	if repo := place.Repo; repo.Dir != repo.Common {
		place.Project = filepath.Join(strings.TrimSuffix(repo.Common, "/.git"), strings.TrimPrefix(root, repo.Top))
	}
	return place, nil
}

func hasPolicy(w *files.Watch, dir string) bool {
	exists, isDir := w.Kind(filepath.Join(dir, wire.PolicyFile))
	return exists && !isDir
}

// shellRoot returns the nearest folder with a runclerk.toml, or "". A command may have made the justfile
// or the repository in between, and must not be shut out by that. A linked worktree of the
// project's own repository is another copy of the project, though, and no part of it.
func shellRoot(w *files.Watch, dir, home string) string {
	var worktreesOf []string
	for at := dir; !files.Within(at, home); at = filepath.Dir(at) {
		if hasPolicy(w, at) {
			if len(worktreesOf) > 0 && slices.Contains(worktreesOf, findRepo(w, at, home).Common) {
				return ""
			}
			return at
		}
		if exists, isDir := w.Kind(filepath.Join(at, ".git")); exists && !isDir {
			if repo := linkedRepo(w, at); repo.Dir != repo.Common {
				worktreesOf = append(worktreesOf, repo.Common)
			}
		}
	}
	return ""
}

func findRepo(w *files.Watch, root, home string) Repo {
	for top := root; !files.Within(top, home); top = filepath.Dir(top) {
		dotGit := filepath.Join(top, ".git")
		exists, isDir := w.Kind(dotGit)
		switch {
		case !exists, isDir && !files.HasRepository(w, top):
		case top != root && !sameOwner(root, dotGit):
			return Repo{} // Anyone can make a repository of /tmp, and would choose what tasks read.
		case files.Real(dotGit) != dotGit:
			return Repo{}
		case isDir:
			return Repo{top, dotGit, dotGit}
		default:
			return linkedRepo(w, top)
		}
	}
	return Repo{}
}

// sameOwner reports whether a .git belongs to this user or to the project's owner.
func sameOwner(root, dotGit string) bool {
	var project, git syscall.Stat_t
	return syscall.Stat(root, &project) == nil && syscall.Stat(dotGit, &git) == nil && (git.Uid == project.Uid || int(git.Uid) == os.Geteuid())
}

var worktreeSetting = lazy.Regexp(`(?m)^\s*worktree\s*=\s*"?(.*?)"?\s*$`)

// linkedRepo follows a .git file. Anyone can write one that names any repository, so it counts
// only if that repository names this working tree in return.
func linkedRepo(w *files.Watch, top string) Repo {
	follow := func(from, file string, find func(string) string) string {
		content, _, _ := w.Read(filepath.Join(from, file)) // An unreadable link leads nowhere.
		target := find(string(content))
		if target != "" && !filepath.IsAbs(target) {
			target = filepath.Join(from, target)
		}
		if target == "" {
			return ""
		}
		return files.Real(target)
	}
	dir := follow(top, ".git", func(s string) string { return strings.TrimSpace(strings.TrimPrefix(s, "gitdir:")) })
	if dir == "" {
		return Repo{}
	}
	// A worktree's git folder lies in its repository's, at worktrees/NAME, and out of a task's reach.
	if common := filepath.Dir(filepath.Dir(dir)); filepath.Base(filepath.Dir(dir)) == "worktrees" && !files.Within(top, dir) &&
		follow(dir, "commondir", strings.TrimSpace) == common && follow(dir, "gitdir", strings.TrimSpace) == filepath.Join(top, ".git") &&
		follow(common, "HEAD", strings.TrimSpace) != "" {
		return Repo{top, dir, common}
	}
	submodule := follow(dir, "config", func(s string) string {
		if match := worktreeSetting().FindStringSubmatch(s); match != nil {
			return match[1]
		}
		return ""
	})
	if submodule == top {
		return Repo{top, dir, dir}
	}
	return Repo{}
}
