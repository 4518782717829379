package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// marker returns the path of a symlink to the folder in which an execution's changes belong. It exists only on the
// machine that asked for the execution, until the changes are back, so they come back only there and only once.
func (t *Trees) marker(id string) string {
	return filepath.Join(t.Dir.Path(datadir.Trees), "awaited", filepath.Base(id))
}

// Expect implements [client.Files].
func (t *Trees) Expect(id, dir string) error {
	if err := os.MkdirAll(filepath.Dir(t.marker(id)), 0o700); err != nil {
		return err
	}
	err := os.Symlink(dir, t.marker(id))
	if os.IsExist(err) { // The request is being sent again.
		return nil
	}
	return err
}

// Forget implements [client.Files].
func (t *Trees) Forget(id string) { os.Remove(t.marker(id)) }

// Awaits implements [client.Files].
func (t *Trees) Awaits(id string) bool {
	_, err := os.Lstat(t.marker(id))
	return err == nil
}

// Receive implements [client.Files]. After a failure the marker stays, so that the next call tries again.
func (t *Trees) Receive(ctx context.Context, c *client.Client, x events.Execution) (notes []string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir, err := os.Readlink(t.marker(x.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("where its changes belong cannot be read: %w", err)
	case x.Finished.ChangesLost:
		return nil, fmt.Errorf("no file here has changed, so mend the cause and run it again: %s", x.Finished.Reason)
	case x.Finished.Result == "":
		t.Forget(x.ID)
		return nil, nil
	}
	merged, err := t.merge(ctx, c, x, dir)
	notes = describe(merged, x.Finished, t.backup(x.ID))
	if wire.Is(err, wire.NotFound) {
		return notes, fmt.Errorf("its changes cannot be brought back (%w): run it again", err)
	} else if err != nil {
		return notes, fmt.Errorf("not all that it changed was brought back to %s (%w). Nothing is lost, and `runclerk logs -f %s` or the tool wait tries again", dir, err, x.ID)
	}
	t.Forget(x.ID)
	t.pruneBackups(time.Now())
	return notes, nil
}

func (t *Trees) merge(ctx context.Context, c *client.Client, x events.Execution, dir string) (merged snapshot.Merged, err error) {
	from, fromErr := wire.ParseDigest(x.Requested.Snapshot)
	to, toErr := wire.ParseDigest(x.Finished.Result)
	if err := errors.Join(fromErr, toErr); err != nil {
		return merged, err
	}
	modes, err := modesOf(ctx, c, x)
	if err != nil {
		return merged, err
	}
	config, err := configOf(ctx, c, x)
	if err != nil {
		return merged, err
	}
	source := c.Source(dir)
	source.Chosen = true
	p, err := t.locate(source)
	if err != nil {
		return merged, err
	}
	p.Root = dir // It may have ceased to look like a project's root.
	files := &t.tree(p).Tree
	if files.Root == (wire.Digest{}) { // Another process sent it.
		if err := t.scan(ctx, p, files); err != nil {
			return merged, err
		}
	}
	guard, err := newGuard(ctx, p, files, config, x.Requested.Grants.Write)
	if err != nil {
		return merged, err
	}
	guard.tools.Policy = x.Requested.Kind == events.KindExec || x.Requested.Unreviewed
	inGit := sync.OnceValue(func() map[string]bool { return p.unmodified(ctx) })
	forbids := func(c tree.Change) bool { return guard.forbids(ctx, c) }
	return snapshot.Merge(ctx, c.Blobs(x.Requested.Project), from, to, dir, snapshot.MergeOptions{
		Backup: t.backup(x.ID), Protected: forbids, Incomplete: len(x.Finished.LeftOut) > 0,
		Modes: modes, Recoverable: func(path string) bool { return inGit()[path] },
	})
}

// modesOf returns the permissions that an execution has set.
func modesOf(ctx context.Context, c *client.Client, x events.Execution) (events.Modes, error) {
	if x.Finished.Modes == "" {
		return nil, nil
	}
	root, err := wire.ParseDigest(x.Finished.Modes)
	if err != nil {
		return nil, err
	}
	return snapshot.FetchModes(ctx, c.Blobs(x.Requested.Project), root)
}

// unmodified returns the files whose content git has stored, or none if git cannot tell.
func (p localTree) unmodified(ctx context.Context) map[string]bool {
	if p.Repo.Top == "" {
		return nil
	}
	// Each tracked file is listed with H, or with another letter if git does not look at it. One that
	// is modified is then listed again.
	out, _ := p.git(ctx, ".", "ls-files", "-z", "-v", "--cached", "--modified")
	files := map[string]bool{}
	for line := range strings.SplitSeq(string(out), "\x00") {
		tag, path, _ := strings.Cut(line, " ")
		files[path] = tag == "H"
	}
	return files
}

// configOf returns the paths that no execution may change here: the trusted files, whatever the
// worker says, and those that would have become config. A shell command may change all but runclerk's own.
func configOf(ctx context.Context, c *client.Client, x events.Execution) ([]string, error) {
	paths := append([]string{wire.PolicyFile, wire.SettingsFile}, x.Finished.Withheld...)
	if x.Requested.Kind == events.KindExec {
		return paths, nil
	}
	timeline, err := client.Call(ctx, c, wire.OpTimeline, wire.Look{ID: x.ID})
	if err != nil {
		return nil, err
	}
	trust, err := events.Parse(timeline.Trust)
	trusted, ok := trust.Data.(*events.Trusted)
	if err != nil || !ok {
		return nil, fmt.Errorf("the trust of execution %s cannot be read", x.ID)
	}
	for _, f := range trusted.Files {
		if f.Role != events.RoleData {
			paths = append(paths, f.Path)
		}
	}
	return paths, nil
}

// describe says what came back and what did not. The record already names the config that the worker withheld.
func describe(merged snapshot.Merged, end *events.Finished, backup string) (notes []string) {
	note := func(text string, paths []string) {
		if len(paths) > 0 {
			notes = append(notes, text+": "+wire.SomeNames(paths))
		}
	}
	note("brought back what it changed", merged.Written)
	note("removed, as it did", merged.Removed)
	note("it changed these too, but they were edited here meanwhile, so they are left as they are", merged.Conflicts)
	note("it gave these wider permissions, which a remote task cannot do here, so run chmod yourself", merged.NotWidened)
	note("held back, since they are config, would replace a tracked folder, or your own tools would run them",
		slices.DeleteFunc(merged.Protected, func(path string) bool { return slices.Contains(end.Withheld, path) }))
	note("it removed these, but may have moved their content to a file that did not come back, so they stay here", merged.Spared)
	// Even a plain edit may be a move, as in `mv log log.1; touch log` where git ignores log.1.
	if _, err := os.Stat(backup); err == nil {
		notes = append(notes, "the files that it replaced or removed are saved in "+backup)
	}
	return notes
}
