package worktree

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/files/protected"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A guard says which changes must not be made in a working tree, whatever a worker sends: those to
// the files that the person's own tools run, and to config, which no grant opens.
type guard struct {
	tools      protected.Rules
	config     protected.Paths
	exemptions *workspace.Exemptions
	exempt     func(entry string) bool
}

// newGuard reads the tree as it is now. config are the files that define its tasks, and granted the
// paths that the task may write. Its merge must be followed by [guard.finish].
func newGuard(ctx context.Context, p project, files *snapshot.Tree, dataDir string, config, granted []string) (g guard, err error) {
	definitions := workspace.NewProtections(p.Root)
	for _, file := range config {
		definitions.Add(p.Root + "/" + file)
	}
	g.config = definitions.Extra

	tools := workspace.FindProtections(p.Place, p.gitSettings().Get().Paths)
	// The scan has seen the whole tree, so the repositories and symlinks deep in it count too.
	for dir := range files.Folders() {
		_, err := os.Lstat(filepath.Join(p.Root, dir, ".git"))
		if dir == "." && p.Repo.Top != "" || dir != "." && err == nil {
			hooks, err := p.hooks(ctx, dir)
			if err != nil {
				return g, err
			}
			tools.AddHooks(hooks)
		}
	}
	tools.AddLinks(files.Symlinks())
	g.tools.Extra = tools.Extra
	g.exemptions = &workspace.Exemptions{Place: p.Place, Git: p.git, Scratch: os.TempDir(), DataDir: dataDir, Extra: tools.Extra}
	linked := sync.OnceValue(func() []string { return g.linkedFolders(ctx, files.Symlinks()) })
	// Ignored folders need no exemption, since what a task adds to them stays on the worker.
	g.exempt = func(entry string) bool {
		return g.exemptions.Vendored(ctx, entry) && !protected.Paths(linked()).Holds(entry)
	}
	for _, grant := range granted {
		if filepath.IsLocal(grant) {
			g.tools.Granted = append(g.tools.Granted, path.Clean(grant))
		}
	}
	return g, nil
}

// linkedFolders returns the exempt folders to which the tree's symlinks give another name.
func (g guard) linkedFolders(ctx context.Context, links []string) (folders []string) {
	for _, link := range links {
		if target, found := g.exemptions.Target(ctx, link); found {
			folders = append(folders, strings.TrimPrefix(target, g.exemptions.Root+"/"))
		}
	}
	return folders
}

// finish takes back the symlinks that show exempt files as the project's own. Where one leads is
// known only once all the changes are made.
func (g guard) finish(ctx context.Context, merged *snapshot.Merged) error {
	defer g.exemptions.Close()
	ctx = context.WithoutCancel(ctx)
	var written []string
	for _, file := range merged.Written {
		if !g.exemptions.Exposes(ctx, file, g.tools) {
			written = append(written, file)
			continue
		}
		if err := workspace.RemoveLink(g.exemptions.Root, file); err != nil {
			return err
		}
		merged.Protected = append(merged.Protected, file)
	}
	merged.Written = written
	return nil
}

// hooks returns the absolute path of the hooks of the repository that a folder lies in.
func (p project) hooks(ctx context.Context, dir string) (string, error) {
	out, err := p.git(ctx, dir, "rev-parse", "--git-path", "hooks")
	hooks := strings.TrimSuffix(string(out), "\n")
	if !filepath.IsAbs(hooks) {
		hooks = filepath.Join(p.Root, dir) + "/" + hooks
	}
	return hooks, err
}

// forbids reports whether a change must be held back.
func (g guard) forbids(c tree.Change) bool {
	file := c.Path()
	if entry, found := g.tools.Find(file); found && !g.exempt(entry) || g.config.Holds(file) {
		return true
	}
	link := c.From.Kind == tree.Symlink || c.To.Kind == tree.Symlink
	return link && (g.tools.Leads(file) || g.config.Leads(file))
}
