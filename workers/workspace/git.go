package workspace

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// A GitState answers which commit a working tree is on, and whether it is dirty: whether any file
// in it or in a submodule differs from the commit, or is neither tracked nor ignored.
//
// Asking git takes longer than a short task, so the answer is cached until a file that it depends on changes. A dirty
// answer depends on one file, and a clean one on every file that is not ignored.
type GitState struct {
	Repo Repo
	Git  files.Git // runs in the top of the working tree
	// Settings returns a text that changes whenever the user's git settings or ignore rules do.
	Settings func() string
	Sentries *files.Sentries // save a stat of each file in a large clean tree; may be nil

	mu       sync.Mutex
	state    events.Git
	settings string
	meta     *files.Watch // of refs, the index and rules; nil while there is no answer to keep
	// stillValid reports whether the cached answer is still true of the working tree.
	stillValid func(context.Context) bool
	inventory  *files.Inventory // nil unless the answer depends on every file
}

// Get returns the state now. It is zero where there is no repository, no commit or no git.
func (g *GitState) Get(ctx context.Context) events.Git {
	if g.Repo == (Repo{}) {
		return events.Git{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	settings := g.Settings()
	if g.meta != nil && settings == g.settings && g.meta.Unchanged() && g.stillValid(ctx) {
		return g.state
	}
	g.forget()
	g.meta, g.settings = new(files.Watch), settings
	watchRepo(g.meta, g.Repo)
	if !g.refresh(ctx) {
		g.forget()
	}
	return g.state
}

// Close releases the state's kernel resources.
func (g *GitState) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forget()
}

func (g *GitState) forget() {
	if g.inventory != nil {
		g.inventory.Close()
	}
	g.meta, g.stillValid, g.inventory = nil, nil, nil
}

// refresh asks git, and reports whether the answer can be cached. It asks twice: once to learn which files to watch,
// and again after watching them, so that no edit is missed in between.
func (g *GitState) refresh(ctx context.Context) bool {
	first, err := askStatus(ctx, g.Git, ".", everyPath...)
	g.state = first.Git
	switch {
	case err != nil:
		g.state = assumeDirty(ctx, g.Git)
		return false
	case first.Commit == "" || first.staged:
		g.stillValid = func(context.Context) bool { return true }
		return true
	case first.untracked != "":
		return g.watchUntracked(ctx, first.untracked)
	case first.modified != "":
		return g.watchModified(ctx, first.modified)
	}
	return g.watchEveryFile(ctx, first.ignored)
}

// watchUntracked caches a dirty answer for as long as an untracked file exists, whatever is written to it.
func (g *GitState) watchUntracked(ctx context.Context, name string) bool {
	g.watchAbove(name, ".gitignore")
	file, isRepo := filepath.Join(g.Repo.Top, name), strings.HasSuffix(name, "/")
	if isRepo {
		file = filepath.Join(file, ".git")
	}
	g.stillValid = func(context.Context) bool {
		info, err := os.Lstat(file)
		return err == nil && (isRepo || !info.IsDir())
	}
	return g.isDirtyAt(ctx, name)
}

// watchModified caches a dirty answer that one modified file causes. That file is likely to be edited again, and then
// git is asked only about it.
func (g *GitState) watchModified(ctx context.Context, name string) bool {
	g.watchAbove(name, ".gitattributes")
	var file *files.Watch
	g.stillValid = func(ctx context.Context) bool {
		if file != nil && file.Unchanged() {
			return true
		}
		file = new(files.Watch)
		isDir := file.Entry(filepath.Join(g.Repo.Top, name))
		return !isDir && g.isDirtyAt(ctx, name)
	}
	return g.stillValid(ctx)
}

// watchAbove watches the rules of one kind that apply to a path.
func (g *GitState) watchAbove(name, rules string) {
	for dir := path.Clean(name); dir != "."; {
		dir = path.Dir(dir)
		_, _, _ = g.meta.Read(filepath.Join(g.Repo.Top, dir, rules)) // git too goes on without one that it cannot read.
	}
}

func (g *GitState) isDirtyAt(ctx context.Context, name string) bool {
	now, err := askStatus(ctx, g.Git, ".", onlyPaths(name)...)
	return err == nil && now.Git == g.state
}

// watchEveryFile caches the answer for a clean tree, or for one that only a submodule makes dirty.
func (g *GitState) watchEveryFile(ctx context.Context, ignored []string) bool {
	var submodules []string
	inventory, err := files.TakeInventory(g.Repo.Top, g.Sentries, func(dir string) ([]string, error) {
		if dir == "." {
			return ignored, nil
		}
		top := filepath.Join(g.Repo.Top, dir)
		repo := findRepo(g.meta, top, "/")
		if repo.Top != top || !watchRepo(g.meta, repo) {
			return nil, nil
		}
		submodules = append(submodules, dir)
		inner, err := askStatus(ctx, g.Git, dir, everyPath...)
		return inner.ignored, err
	})
	if err != nil {
		return false
	}
	g.inventory = inventory
	g.stillValid = func(ctx context.Context) bool {
		added, unchanged := inventory.Check()
		if !unchanged || !g.allIgnored(ctx, added, submodules) {
			return false
		}
		inventory.Ignore(added)
		return true
	}
	first := g.state
	g.state = GitStatus(ctx, g.Git)
	return g.state == first
}

// maxNewPaths bounds the paths that git is asked about by name. For more, the whole tree is quicker.
const maxNewPaths = 200

// allIgnored asks git whether it ignores paths that have appeared, as the products of a build do. In submodules,
// parents come first.
func (g *GitState) allIgnored(ctx context.Context, paths, submodules []string) bool {
	if len(paths) > maxNewPaths {
		return false
	}
	byRepo := map[string][]string{}
	for _, name := range paths {
		repo := "."
		for _, dir := range submodules {
			if files.Within(dir, name) {
				repo = dir
			}
		}
		byRepo[repo] = append(byRepo[repo], strings.TrimPrefix(name, repo+"/"))
	}
	for repo, names := range byRepo {
		now, err := askStatus(ctx, g.Git, repo, onlyPaths(names...)...)
		if err != nil || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(now.ignored, name) }) {
			return false
		}
	}
	return true
}

// watchRepo watches the files of a git folder that a status depends on, and reports whether it is one.
func watchRepo(w *files.Watch, repo Repo) bool {
	head, _, err := w.Read(filepath.Join(repo.Dir, "HEAD"))
	if ref, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "); ok {
		w.Kind(filepath.Join(repo.Common, ref))
	}
	w.Kind(filepath.Join(repo.Dir, "index"))
	if repo.Dir != repo.Common {
		w.Kind(filepath.Join(repo.Dir, "reftable/tables.list"))
	}
	for _, name := range []string{"config", "packed-refs", "reftable/tables.list", "info/exclude", "info/attributes"} {
		w.Kind(filepath.Join(repo.Common, name))
	}
	return err == nil
}

// EmptyRepo makes dir a git folder with nothing in it, with which git applies .gitignore to any folder.
func EmptyRepo(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Join(dir, "objects"), 0o755), os.MkdirAll(filepath.Join(dir, "refs"), 0o755),
		renameio.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o644, renameio.WithTempDir(dir)))
}
