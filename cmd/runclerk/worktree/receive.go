package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// An execution's changes come back once, and only to the machine that asked for it. So each gets a
// marker there, a symlink to its folder, which whoever first sees the end takes away.
func (t *Trees) marker(id string) string {
	return filepath.Join(t.Dir.Path(datadir.Trees), "awaited", filepath.Base(id))
}

// Expect implements [client.Files].
func (t *Trees) Expect(id, dir string) error {
	if err := os.MkdirAll(filepath.Dir(t.marker(id)), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(dir, t.marker(id)); !os.IsExist(err) {
		return err
	}
	return nil
}

// Forget implements [client.Files].
func (t *Trees) Forget(id string) { os.Remove(t.marker(id)) }

// Receive implements [client.Files].
func (t *Trees) Receive(ctx context.Context, c *client.Client, view wire.View) (notes []string) {
	x := view.Execution
	t.mu.Lock()
	defer t.mu.Unlock()
	dir, err := os.Readlink(t.marker(x.ID))
	if err != nil {
		return nil
	}
	if x.Finished.Result != "" {
		changed, kept, err := merge(ctx, c, x, dir)
		if len(changed) > 0 {
			notes = append(notes, "brought back what it changed: "+some(changed))
		}
		if len(kept) > 0 {
			notes = append(notes, "it changed these too, but they were edited here meanwhile or are config, so they are left as they are: "+some(kept))
		}
		if err != nil {
			return append(notes, fmt.Sprintf("not all that it changed was brought back (%v): `runclerk logs -f %s` tries again", err, x.ID))
		}
	}
	t.Forget(x.ID)
	return notes
}

func merge(ctx context.Context, c *client.Client, x events.Execution, dir string) (changed, kept []string, err error) {
	from, err := wire.ParseDigest(x.Requested.Snapshot)
	if err != nil {
		return nil, nil, err
	}
	to, err := wire.ParseDigest(x.Finished.Result)
	if err != nil {
		return nil, nil, err
	}
	blobs := c.Blobs(x.Requested.Project)
	changes, err := snapshot.Diff(ctx, blobs, from, to)
	if err != nil {
		return nil, nil, err
	}
	config, err := configOf(ctx, c, x)
	if err != nil {
		return nil, nil, err
	}
	var protected []string
	changes = slices.DeleteFunc(changes, func(change snapshot.Change) bool {
		isConfig := config[strings.ToLower(change.Path())]
		if isConfig && !slices.Contains(x.Finished.Withheld, change.Path()) {
			protected = append(protected, change.Path())
		}
		return isConfig
	})
	changed, kept, err = snapshot.Merge(ctx, blobs, dir, changes)
	return changed, append(kept, protected...), err
}

// configOf returns, in lower case, the paths that no execution may change here: the trusted files,
// whatever the worker says, and those that would have become config.
func configOf(ctx context.Context, c *client.Client, x events.Execution) (map[string]bool, error) {
	timeline, err := client.Call(ctx, c, wire.OpTimeline, wire.Look{ID: x.ID})
	if err != nil {
		return nil, err
	}
	trust, err := events.Parse(timeline.Trust)
	trusted, ok := trust.Data.(*events.Trusted)
	if err != nil || !ok {
		return nil, fmt.Errorf("the trust of execution %s cannot be read", x.ID)
	}
	paths := append([]string{wire.PolicyFile, wire.SettingsFile}, x.Finished.Withheld...)
	for _, f := range trusted.Files {
		if f.Role != events.RoleData {
			paths = append(paths, f.Path)
		}
	}
	config := map[string]bool{}
	for _, path := range paths {
		config[strings.ToLower(path)] = true
	}
	return config, nil
}

func some(paths []string) string {
	const shown = 8
	if len(paths) > shown {
		paths = append(paths[:shown:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	return wire.Clip(strings.Join(paths, ", "), 500)
}
