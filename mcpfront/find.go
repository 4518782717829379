package mcpfront

import (
	"context"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers/files"
)

// idArgs name an execution.
type idArgs struct {
	TaskID string `json:"task_id" jsonschema:"An execution's id."`
	projectArg
}

// find looks up the execution that an agent names, and puts its whole id in shape.
func (c *call) find(ctx context.Context, which idArgs, shape *shape) (view wire.View, err error) {
	shape.look.ID = which.TaskID
	if strings.EqualFold(which.TaskID, "last") {
		if shape.look.ID, err = c.last(ctx, which.Project); err != nil {
			return view, err
		}
	}
	if view, err = c.client.Look(ctx, shape.look); err != nil {
		return view, err
	}
	shape.look.ID = view.Execution.ID
	return view, files.CheckAllowed(c.client.Source("").Env, view.Execution.Requested.Dir)
}

// last returns the id of the session's newest execution, or else of the caller's in its worktree. Several agents
// share a daemon or a server, and each means its own.
func (c *call) last(ctx context.Context, project string) (string, error) {
	if c.overHTTP() {
		return client.Call(ctx, c.client, wire.OpLast, wire.Scope{Project: project})
	}
	dir, err := c.workdir(ctx, project)
	if err != nil {
		return "", err
	}
	scope := wire.Scope{Dir: dir, Session: c.session()}
	forShell := c.at(dir)
	forShell.ForShell = true
	// Where no shell command can run, the tasks are all that there is.
	if info, err := client.Call(ctx, c.client, wire.OpProject, forShell); err == nil {
		scope.ShellDir = info.Workdir
	}
	return client.Call(ctx, c.client, wire.OpLast, scope)
}

// workdir returns the root folder of the project that a call names, or else of the default one.
func (c *call) workdir(ctx context.Context, project string) (string, error) {
	source, err := c.source(ctx, project)
	if err != nil {
		return "", err
	}
	if project == "" {
		return c.absolute("."), nil
	}
	info, err := client.Call(ctx, c.client, wire.OpProject, source)
	return info.Workdir, err
}
