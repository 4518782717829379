// Package mcpfront serves runclerk's tools and resources over the Model Context Protocol. It shapes requests and
// results for agents. It holds no policy, and none of its tools can trust or approve.
package mcpfront

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// Some clients show the model only the tools' names and this text, so it carries the workflow.
const instructions = `runclerk runs shell commands and this project's own tasks in a sandbox, and records every run.
1. Call exec for any shell command. If it is closed, ask the user to run runclerk setup in their own terminal.
2. Call list to see the tasks, then run_task (arguments as on a command line) or run (arguments by name).
3. Work that outlasts wait_secs goes on. The result then has a status and "next", the exact call to make. Do not start it again.
4. Results hold the head and tail of the output. Use logs with grep or tail for the rest.
If a result says that the config is untrusted or that a task awaits approval, show the user the command in it: only a person may run that.
If a run fails with "denials", the sandbox refused it something. Put the given line in runclerk.toml and ask the user to run runclerk trust.`

// Config describes a server.
type Config struct {
	Client  *client.Client // nil over HTTP, where each request brings its own
	Version string
	Dir     string // where the session starts by itself
	Safe    bool
	Guide   string // the execution-model page, in Markdown
	// Session, if set, is asked at each call for the name of the session, given any that the call names.
	// With none, the server is a session of its own.
	Session func(told string) string
	// Called, if set, is told of each tool call that is over.
	Called func(tool string, failed bool)
	// Template is the person's own template for init, if they have set one.
	Template string
}

// A Server is the MCP server of one process.
type Server struct {
	Config
	mcp            *mcp.Server
	defaultProject defaultProject
	own            ownSession
	// closing ends once the server is about to stop, which ends every wait.
	closing context.Context
	close   context.CancelFunc
}

// New returns a server. It connects to nothing until a request needs that.
func New(config Config) (*Server, error) {
	s := &Server{Config: config, own: newOwnSession()}
	s.closing, s.close = context.WithCancel(context.Background())
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}}
	capabilities.AddExtension(tasksExtension, nil)
	s.mcp = mcp.NewServer(&mcp.Implementation{Name: "runclerk", Version: config.Version}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: capabilities,
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	s.mcp.AddReceivingMiddleware(recovering, s.warming(), s.handingOverTasks)
	s.addResources()
	if err := s.addTools(); err != nil {
		return nil, err
	}
	return s, s.addTaskMethods()
}

// recovering keeps one request's panic from ending every other.
func recovering(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		bug := panics.Catch("answering "+method, func() error {
			result, err = next(ctx, method, req)
			return nil
		})
		if bug != nil {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: bug.Error()}
		}
		return result, err
	}
}

// warming starts the daemon once the client has its tool list, while the model is still thinking.
func (s *Server) warming() mcp.Middleware {
	warm := sync.OnceFunc(func() {
		go s.Client.Connect(s.closing) //nolint:errcheck // The first call meets the same error, and reports it.
	})
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "tools/list" && !s.overHTTP() {
				defer warm()
			}
			return next(ctx, method, req)
		}
	}
}
