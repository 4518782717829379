package worktree

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/files/protected"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A guard says which changes must not be made in a working tree, whatever a worker sends: those to the files that the
// person's own tools run, and those to config, which no grant allows.
type guard struct {
	tools      protected.Rules
	config     protected.Paths
	exemptions *workspace.Exemptions
}

// newGuard reads the tree as it is now. config are the files that define its tasks, and granted the
// paths that the task may write.
func newGuard(ctx context.Context, p localTree, files *snapshot.Tree, config, granted []string) (g guard, err error) {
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
	g.exemptions = &workspace.Exemptions{Place: p.Place, Git: p.git, Extra: tools.Extra}
	for _, grant := range granted {
		if filepath.IsLocal(grant) {
			g.tools.Granted = append(g.tools.Granted, path.Clean(grant))
		}
	}
	return g, nil
}

// hooks returns the absolute path of the hooks of the repository that a folder lies in.
func (p localTree) hooks(ctx context.Context, dir string) (string, error) {
	out, err := p.git(ctx, dir, "rev-parse", "--git-path", "hooks")
	hooks := strings.TrimSuffix(string(out), "\n")
	if !filepath.IsAbs(hooks) {
		hooks = filepath.Join(p.Root, dir) + "/" + hooks
	}
	return hooks, err
}

// forbids reports whether a change must be held back.
func (g guard) forbids(ctx context.Context, c tree.Change) bool {
	file := c.Path()
	// Ignored folders need no exemption, since what a task adds to them stays on the worker.
	if entry, found := g.tools.Find(file); found && !g.exemptions.Vendored(ctx, entry) || g.tools.IsPolicy(file) || g.config.Holds(file) {
		return true
	}
	if c.To.Kind == tree.Symlink && !g.exemptions.AllowsLink(ctx, file) && !protected.Paths(g.tools.Granted).Holds(file) {
		return true
	}
	link := c.From.Kind == tree.Symlink || c.To.Kind == tree.Symlink
	return link && (g.tools.Leads(file) || g.config.Leads(file))
}
