package machine

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// returnTimeout bounds sending back what a task changed.
const returnTimeout = 10 * time.Minute

// collectChanges sends what a task changed to the server. What a task with secrets wrote could hold
// them, and is never sent.
func (c *remoteCheckout) collectChanges(ctx context.Context, x *execution) {
	switch {
	case c.closed: // It outgrew its share of the disk.
		return
	case !x.kind.writesProject || len(x.secrets) > 0 || x.end.Status == events.Rejected:
		c.reusable = true
		return
	case !x.ran: // Its sandbox failed, perhaps after the task had begun to write.
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), returnTimeout)
	defer cancel()
	reusable, err := c.sendChanges(ctx, x)
	if err != nil {
		slog.Warn("a task's changes were not sent", "execution", x.id, "error", err)
		x.end.ChangesLost = true
		x.end.Reason = strings.TrimPrefix(x.end.Reason+"; the worker could not send the files that it changed: "+err.Error(), "; ")
	}
	if reusable {
		c.reusable = c.files.Tidy() == nil
	}
}

// sendChanges also reports whether the checkout can serve another execution. It cannot if the task
// left config or a dotenv file that git ignores, which would be taken for part of the next snapshot.
func (c *remoteCheckout) sendChanges(ctx context.Context, x *execution) (reusable bool, err error) {
	// A task cannot change config, but it can add some: a local override, or a file task.
	after, err := c.machine.project(ctx, c, c.source)
	if err != nil {
		return false, err
	}
	given := c.files.Root
	remarks, err := c.files.Rescan(ctx, x.project.listFiles)
	if err != nil {
		return false, err
	}
	reusable = !x.project.forShell || c.holdsAllConfig(ctx)
	for _, f := range after.files {
		switch {
		case after == x.project || slices.Contains(x.project.files, f):
		case f.Role != events.RoleData:
			x.end.Withheld, reusable = append(x.end.Withheld, f.Path), false
		case filepath.IsLocal(f.Path) && !c.files.Has(f.Path):
			reusable = false
		}
	}
	for _, path := range remarks.LeftOut {
		x.end.LeftOut = append(x.end.LeftOut, display.Clip(path, 200))
	}
	if c.files.Root == given && len(remarks.Modes) == 0 {
		return reusable, nil
	}
	results := c.machine.Config.Server.Results(x.project.place.Project, x.id)
	if err := c.files.Send(ctx, results); err != nil {
		return false, err
	}
	if len(remarks.Modes) > 0 {
		root, err := snapshot.SendModes(ctx, results, remarks.Modes)
		if err != nil {
			return false, err
		}
		x.end.Modes = root.String()
	}
	x.end.Result = c.files.Root.String()
	return reusable, nil
}

// holdsAllConfig reports whether the checkout's snapshot has every file of it that a runner would load.
// A shell command may change those, and its reading of the project does not know them.
func (c *remoteCheckout) holdsAllConfig(ctx context.Context) bool {
	source := c.source
	source.ForShell = false
	p, err := c.machine.project(ctx, c, source)
	return err == nil && !slices.ContainsFunc(p.files, func(f events.File) bool { return filepath.IsLocal(f.Path) && !c.files.Has(f.Path) })
}

// listFiles is the checkout's [snapshot.Lister]. git is lent an empty repository for that. Tasks are
// not: they would take it for one with no files.
func (p *project) listFiles(ctx context.Context) (unignored, ignored []string, err error) {
	repo := filepath.Join(p.machine.Config.Scratch, "empty.git")
	if err := workspace.EmptyRepo(repo); err != nil {
		return nil, nil, err
	}
	out, err := p.gitIn(p.place.Root, sandbox.Mount{Path: repo})(ctx, ".", "--git-dir", repo, "--work-tree", ".", "--no-optional-locks",
		"status", "--porcelain", "-z", "--untracked-files=all", "--ignored=matching")
	for line := range strings.SplitSeq(string(out), "\x00") {
		if path, ok := strings.CutPrefix(line, "!! "); ok {
			ignored = append(ignored, path)
		} else if path, ok := strings.CutPrefix(line, "?? "); ok && !strings.HasSuffix(path, "/") { // That is a repository of its own.
			unignored = append(unignored, path)
		}
	}
	return unignored, ignored, err
}
