package node

import (
	"context"
	"errors"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Caches is what tasks have written in their private homes, in one data directory.
type Caches struct {
	Dir    datadir.Dir
	Daemon *client.Client // of that data directory, whichever server is in use
}

// CacheBytes returns the size of the caches in a data directory.
func CacheBytes(dir datadir.Dir) int64 { return workspace.Size(dir.Path(datadir.Caches)) }

// Clear deletes one project's caches, unless a task may be using them. It returns their size.
func (c Caches) Clear(ctx context.Context, source wire.Source) (int64, error) {
	if err := c.checkUnused(ctx); err != nil {
		return 0, err
	}
	project, err := client.Call(ctx, c.Daemon, wire.OpProject, source)
	if err != nil {
		return 0, err
	}
	return removeCaches(workspace.Caches(c.Dir.Path(datadir.Caches)).Dir(project.Project))
}

// ClearAll is [Caches.Clear] for every project.
func (c Caches) ClearAll(ctx context.Context) (int64, error) {
	if err := c.checkUnused(ctx); err != nil {
		return 0, err
	}
	return removeCaches(c.Dir.Path(datadir.Caches))
}

func (c Caches) checkUnused(ctx context.Context) error {
	status, err := client.Call(ctx, c.Daemon, wire.OpStatus, wire.None{})
	switch {
	case err != nil:
		return err
	case status.Running > 0:
		return errors.New("tasks are running, and may be using the caches: wait for them, or cancel them")
	case hasWorker(c.Dir):
		return errors.New("a `runclerk worker` uses these caches: stop it first")
	}
	return nil
}

func removeCaches(path string) (size int64, err error) {
	size = workspace.Size(path)
	return size, files.RemoveAll(path)
}
