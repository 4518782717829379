package mcpfront

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	guideURI      = "runclerk://docs/execution-model"
	executionsURI = "runclerk://executions/"
	jsonType      = "application/json"
)

func (s *Server) addResources() {
	readMise := s.resource(jsonType, (*call).readMise)
	for _, r := range []struct{ name, description string }{
		{"tools", "The active tools, with their versions and install paths."},
		{"tasks", "The mise tasks that you may run."},
		{"env", "The variables that mise's config sets. Secret values are masked."},
		{"config", "mise's config files and the project's root."},
	} {
		s.mcp.AddResource(&mcp.Resource{URI: "mise://" + r.name, Name: r.name, Description: r.description, MIMEType: jsonType}, readMise)
	}
	s.mcp.AddResourceTemplate(&mcp.ResourceTemplate{
		URITemplate: "mise://tools{?include_inactive}", Name: "all tools", MIMEType: jsonType,
		Description: "With include_inactive=true, the other installed versions too.",
	}, readMise)
	s.mcp.AddResourceTemplate(&mcp.ResourceTemplate{
		URITemplate: executionsURI + "{id}", Name: "execution", Description: "An execution's record.", MIMEType: jsonType,
	}, s.resource(jsonType, (*call).readExecution))
	s.mcp.AddResource(&mcp.Resource{
		URI: guideURI, Name: "execution model", Description: "How runclerk runs tasks: trust, arguments, the sandbox and statuses.", MIMEType: "text/markdown",
	}, s.resource("text/markdown", func(*call, context.Context, string) ([]byte, error) { return []byte(s.Guide), nil }))
}

func (s *Server) resource(mimeType string, read func(*call, context.Context, string) ([]byte, error)) mcp.ResourceHandler {
	return func(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		uri := req.Params.URI
		content, err := read(s.newCall(ctx, req), ctx, uri)
		if wire.Is(err, wire.NotFound) {
			return nil, mcp.ResourceNotFoundError(uri)
		} else if err != nil {
			return nil, rpcError(err)
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: mimeType, Text: string(content)}}}, nil
	}
}

func rpcError(err error) error {
	failure := wire.AsError(err)
	out := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: string(failure.Code) + ": " + display.Plain([]byte(failure.Message))}
	if failure.Code == wire.NotFound || failure.Code == wire.InvalidRequest {
		out.Code = jsonrpc.CodeInvalidParams
	}
	return out
}

func (c *call) readMise(ctx context.Context, uri string) ([]byte, error) {
	parsed, err := url.Parse(uri)
	if err != nil {
		return nil, wire.Errorf(wire.NotFound, "%v", err)
	}
	query := wire.MiseQuery{View: wire.MiseView(parsed.Host)}
	if query.View == wire.ViewTools && parsed.Query().Get("include_inactive") == "true" {
		query.View = wire.ViewAllTools
	}
	if query.Source, err = c.source(ctx, ""); err != nil {
		return nil, err
	}
	return client.Call(ctx, c.client, wire.OpMise, query)
}

func (c *call) readExecution(ctx context.Context, uri string) ([]byte, error) {
	shape := sizeArg{}.shape()
	view, err := c.find(ctx, idArgs{TaskID: strings.TrimPrefix(uri, executionsURI)}, &shape)
	if err != nil {
		return nil, err
	}
	return json.Marshal(shape.record(view, false))
}
