package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/denial"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A symlink that is harmless when a task makes it can later come to show exempt files as the
// project's own. So each gets a marker in the project's caches, a symlink to it, and is checked when
// it is made and after every task. The marker's name covers the link's target, so that a link which
// the user puts in its place is left alone. These methods need the guard's lock.

func (g *guard) markers() string { return filepath.Join(g.project.caches, "links") }

// markerOf returns "" if there is no symlink at an absolute path.
func (g *guard) markerOf(link string) string {
	target, err := os.Readlink(link)
	if err != nil {
		return ""
	}
	return filepath.Join(g.markers(), tree.Sum([]byte(link+"\x00"+target)))
}

// checkNewLinks marks and checks the links that the task has been let make. One that cannot be
// marked cannot stay.
func (g *guard) checkNewLinks(ctx context.Context) {
	for _, link := range g.newLinks {
		path := filepath.Join(g.root, link)
		marker := g.markerOf(path)
		if marker == "" || g.exemptions.Ignores(ctx, filepath.Dir(link)) {
			continue
		}
		err := errors.Join(os.MkdirAll(g.markers(), 0o700), os.Symlink(path, marker))
		if err != nil && !errors.Is(err, fs.ErrExist) || g.exemptions.Exposes(ctx, link, g.rules) {
			g.removeLink(link)
		}
	}
	g.newLinks = nil
}

// checkMarkedLinks checks every link that a task has made in this worktree, and forgets those that are gone.
func (g *guard) checkMarkedLinks(ctx context.Context) {
	entries, _ := os.ReadDir(g.markers()) // Most projects have none.
	for _, entry := range entries {
		marker := filepath.Join(g.markers(), entry.Name())
		path, _ := os.Readlink(marker)
		link, err := filepath.Rel(g.root, path)
		switch {
		case g.markerOf(path) != marker:
			_ = os.Remove(marker) // The next task tries again.
		case err == nil && filepath.IsLocal(link) && g.exemptions.Exposes(ctx, link, g.rules):
			g.removeLink(link)
		}
	}
}

func (g *guard) removeLink(link string) {
	cause := denial.RemovedLink
	if err := workspace.RemoveLink(g.root, link); err != nil {
		cause = denial.StuckLink
	}
	g.refusals.add(denial.Refusal{Cause: cause, Path: link, Entry: link})
}
