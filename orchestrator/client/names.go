package client

import (
	"context"
	"os"

	"github.com/runclerk/runclerk/events/wire"
)

// ProjectKey returns the name by which the log knows a project that a person has typed. dir is what
// they typed, as an absolute path. If there is no such folder, it is taken to be that name already.
func (c *Client) ProjectKey(ctx context.Context, typed, dir string) string {
	if _, err := os.Stat(dir); typed == "" || err != nil {
		return typed
	}
	source := c.Source(dir)
	if c.team {
		if wire.CheckProjectName(typed) == nil { // A name wins over a folder of that name.
			return typed
		}
		if named, err := c.files.Name(ctx, source); err == nil {
			return named.Project
		}
		return typed
	}
	source.Safe = true
	if info, err := Call(ctx, c, wire.OpProject, source); err == nil {
		return info.Project
	}
	return dir
}

// TakeName gives a working tree's repository the name that its project has on the team server.
// It returns the source that says which name and repository those are.
func (c *Client) TakeName(ctx context.Context, local wire.Source) (wire.Source, error) {
	named, err := c.files.Name(ctx, local)
	if err != nil {
		return named, err
	}
	_, err = Call(ctx, c, wire.OpTakeName, named)
	return named, err
}
