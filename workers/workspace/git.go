package workspace

import (
	"context"
	"path/filepath"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
)

// A GitState answers which commit a working tree is on, and whether it is dirty. Asking git costs
// more than a short task, so it asks only when a file that the last answer rested on has changed:
// one modified file if the tree was dirty, and every tracked file if it was clean.
type GitState struct {
	Repo Repo
	Git  tree.Git // runs in the top of the working tree

	mu    sync.Mutex
	state events.Git
	refs  *tree.Watch
	files *tree.Watch
	quiet *tree.Sentry // spares a large clean tree its stats
}

// sentryFiles is the number of files past which their stats cost a noticeable part of a task.
const sentryFiles = 100

// Get returns the state now. It is zero where there is no repository, no commit or no git.
func (g *GitState) Get(ctx context.Context) events.Git {
	if g.Repo == (Repo{}) {
		return events.Git{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refs != nil && g.refs.Unchanged() && (g.quiet.Quiet() || g.files.Unchanged()) {
		return g.state
	}
	g.quiet.Close()
	g.refs, g.files, g.quiet = g.watchRefs(), new(tree.Watch), nil
	// Files are watched before the status that rests on them, so that no edit falls in between.
	if g.state = g.status(ctx); g.state.Commit != "" && !g.state.Dirty {
		g.watchTracked(ctx)
		g.state = g.status(ctx)
	}
	if ctx.Err() != nil {
		g.refs = nil
	}
	return g.state
}

// Close releases what the state holds of the kernel's.
func (g *GitState) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.quiet.Close()
	g.quiet = nil
}

func (g *GitState) watchRefs() *tree.Watch {
	w := new(tree.Watch)
	head, _, _ := w.Read(filepath.Join(g.Repo.Dir, "HEAD")) // If git cannot read it either, there is no state.
	if ref, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "); ok {
		w.Kind(filepath.Join(g.Repo.Common, ref))
	}
	w.Kind(filepath.Join(g.Repo.Dir, "index"))
	w.Kind(filepath.Join(g.Repo.Common, "packed-refs"))
	w.Kind(filepath.Join(g.Repo.Common, "reftable", "tables.list"))
	return w
}

func (g *GitState) status(ctx context.Context) (state events.Git) {
	out, _ := g.Git(ctx, ".", "--no-optional-locks", "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind",
		"--untracked-files=no", "--no-renames", "--ignore-submodules=dirty")
	for line := range strings.SplitSeq(string(out), "\x00") {
		if commit, ok := strings.CutPrefix(line, "# branch.oid "); ok && commit != "(initial)" {
			state.Commit = commit
		} else if line != "" && line[0] != '#' {
			// The path is the ninth field of an ordinary change. Any other entry is about the index.
			if fields := strings.SplitN(line, " ", 9); line[0] == '1' && len(fields) == 9 {
				g.files.Kind(filepath.Join(g.Repo.Top, fields[8]))
			}
			state.Dirty = state.Commit != ""
			break
		}
	}
	return state
}

func (g *GitState) watchTracked(ctx context.Context) {
	out, _ := g.Git(ctx, ".", "ls-files", "-z") // The status that follows fails too, then.
	names := strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
	if len(names) > sentryFiles {
		g.quiet = tree.NewSentry(g.Repo.Top, names)
	}
	for _, name := range names {
		g.files.Kind(filepath.Join(g.Repo.Top, name))
	}
}
