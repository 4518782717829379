package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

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
	state status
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
	if g.refs != nil && g.refs.Unchanged() && (g.quiet.Quiet() || g.files.Unchanged() || g.stillDirty(ctx)) {
		return g.state.Git
	}
	g.quiet.Close()
	g.refs, g.files, g.quiet = new(tree.Watch), new(tree.Watch), nil
	watchRefs(g.refs, g.Repo)
	if !g.refresh(ctx) {
		g.refs = nil
	}
	return g.state.Git
}

// stillDirty asks git about the one modified file alone, which is the usual one to be edited again.
func (g *GitState) stillDirty(ctx context.Context) bool {
	files := new(tree.Watch)
	if g.state.witness == "" || files.Entry(filepath.Join(g.Repo.Top, g.state.witness)) {
		return false
	}
	now, err := g.status(ctx, "--", ":(literal)"+g.state.witness)
	g.files = files
	return err == nil && now == g.state
}

// refresh asks git, and reports whether the watches cover its answer. Files are watched before
// the status that rests on them, so that no edit falls in between: hence it asks twice.
func (g *GitState) refresh(ctx context.Context) bool {
	first, err := g.status(ctx)
	if g.state = first; err != nil || first.Commit == "" || first.Dirty && first.witness == "" {
		return err == nil
	}
	names := []string{first.witness}
	if !first.Dirty {
		out, err := g.Git(ctx, ".", "ls-files", "-z")
		if err != nil {
			return false
		}
		names = strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
	}
	if len(names) > sentryFiles {
		g.quiet = tree.NewSentry(g.Repo.Top, names)
	}
	for _, name := range names {
		if path := filepath.Join(g.Repo.Top, name); g.files.Entry(path) {
			watchRefs(g.refs, findRepo(g.refs, path, "/")) // A submodule counts by its commit.
		}
	}
	second, err := g.status(ctx)
	g.state = second
	return err == nil && second == first
}

// Close releases what the state holds of the kernel's.
func (g *GitState) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.quiet.Close()
	g.quiet = nil
}

func watchRefs(w *tree.Watch, repo Repo) {
	if repo == (Repo{}) {
		return
	}
	head, _, _ := w.Read(filepath.Join(repo.Dir, "HEAD")) // If git cannot read it either, there is no state.
	if ref, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "); ok {
		w.Kind(filepath.Join(repo.Common, ref))
	}
	w.Kind(filepath.Join(repo.Dir, "index"))
	for _, name := range []string{"config", "packed-refs", "reftable/tables.list"} {
		w.Kind(filepath.Join(repo.Common, name))
	}
}

type status struct {
	events.Git
	witness string // the first changed file, unless that change is in the index alone
}

func (g *GitState) status(ctx context.Context, only ...string) (s status, err error) {
	out, err := g.Git(ctx, ".", append([]string{
		"--no-optional-locks", "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=no", "--no-renames", "--ignore-submodules=dirty",
	}, only...)...)
	for line := range strings.SplitSeq(string(out), "\x00") {
		if commit, ok := strings.CutPrefix(line, "# branch.oid "); ok && commit != "(initial)" {
			s.Commit = commit
		} else if line != "" && line[0] != '#' {
			// The path is the ninth field of an ordinary change, and a dot says that the index has none of it.
			if fields := strings.SplitN(line, " ", 9); strings.HasPrefix(line, "1 .") && len(fields) == 9 {
				s.witness = fields[8]
			}
			s.Dirty = s.Commit != ""
			break
		}
	}
	return s, err
}

// GitStatus asks git, once, which commit a working tree is on and whether it is dirty.
func GitStatus(ctx context.Context, git tree.Git) events.Git {
	s, _ := (&GitState{Git: git}).status(ctx) // Where git cannot say, there is no state.
	return s.Git
}

// EmptyRepo makes dir a git folder with nothing in it, with which git applies .gitignore to any folder.
func EmptyRepo(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Join(dir, "objects"), 0o755), os.MkdirAll(filepath.Join(dir, "refs"), 0o755),
		renameio.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o644, renameio.WithTempDir(dir)))
}
