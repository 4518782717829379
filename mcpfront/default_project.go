package mcpfront

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A defaultProject is the project of each call that names none. session_start sets it.
type defaultProject struct {
	mu      sync.Mutex
	source  *wire.Source // nil until it has started
	workdir string
}

// autoStart tells an agent which project its call has started a session in.
type autoStart struct {
	Workdir  string `json:"workdir"`
	Justfile string `json:"justfile"`
	Mode     string `json:"mode"`
}

// A call is one request being served.
type call struct {
	*Server
	client   *client.Client
	request  mcp.Request
	started  *autoStart // set if this call started the session
	progress any        // the request's progress token, if it has one
}

func (s *Server) newCall(ctx context.Context, req mcp.Request) *call {
	return &call{Server: s, client: cmp.Or(client.FromContext(ctx), s.Client), request: req}
}

// overHTTP reports whether the caller has no files here, and so names projects that were pushed.
func (s *Server) overHTTP() bool { return s.Client == nil }

// at returns the source of a folder, which is taken relative to the default project.
func (c *call) at(dir string) wire.Source {
	if c.overHTTP() {
		return wire.Source{Project: dir}
	}
	source := c.client.Source("")
	source.Dir, source.Chosen, source.Safe = c.absolute(dir), true, source.Safe || c.Safe
	return source
}

func (c *call) absolute(path string) string {
	path = c.client.Source("").Env.Expand(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	c.defaultProject.mu.Lock()
	defer c.defaultProject.mu.Unlock()
	if c.defaultProject.source == nil {
		return filepath.Join(c.Dir, path)
	}
	return filepath.Join(c.defaultProject.workdir, path)
}

// source returns the project that a call names, or else the default one, which it starts if need be.
func (c *call) source(ctx context.Context, project string) (wire.Source, error) {
	if project != "" || c.overHTTP() {
		return c.at(project), nil
	}
	source := c.at(c.Dir)
	source.Chosen = false
	c.defaultProject.mu.Lock()
	defer c.defaultProject.mu.Unlock()
	if c.defaultProject.source == nil {
		info, err := client.Call(ctx, c.client, wire.OpProject, source)
		if err != nil {
			return source, err
		}
		c.defaultProject.source, c.defaultProject.workdir = &source, info.Workdir
		c.started = &autoStart{info.Workdir, info.Justfile, info.Mode}
	}
	return *c.defaultProject.source, nil
}

type sessionStartArgs struct {
	Workdir string `json:"workdir,omitempty" jsonschema:"The project's folder. Default: where the server was started."`
}

func (c *call) sessionStart(ctx context.Context, args sessionStartArgs) (*mcp.CallToolResult, error) {
	source := c.at(c.Dir)
	if args.Workdir != "" {
		source = c.at(args.Workdir)
	}
	info, err := client.Call(ctx, c.client, wire.OpProject, source)
	if err != nil {
		return nil, err
	}
	if c.overHTTP() {
		return c.jsonResult(struct {
			wire.ProjectInfo
			Next string `json:"next"`
		}{info, fmt.Sprintf(`HTTP has no sessions: pass "project": %q in each call`, info.Project)})
	}
	c.defaultProject.mu.Lock()
	defer c.defaultProject.mu.Unlock()
	c.defaultProject.source, c.defaultProject.workdir = &source, info.Workdir
	return c.jsonResult(info)
}

// clientName returns the MCP client's own name for itself, for the record.
func (c *call) clientName() string {
	if req, ok := c.request.(*mcp.CallToolRequest); ok {
		if info := req.ClientInfo(); info != nil {
			return "mcp " + info.Name + " " + info.Version
		}
	}
	return "mcp"
}
