package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/wire"
)

// An agent is the SDK's own client, connected to runclerk.
type agent struct {
	t *testing.T
	*mcp.ClientSession
}

// agent starts `runclerk mcp` with any further arguments.
func (w *world) agent(args ...string) agent {
	w.t.Helper()
	return w.agentWith(nil, args...)
}

func (w *world) agentWith(options *mcp.ClientOptions, args ...string) agent {
	w.t.Helper()
	cmd := w.command(append([]string{"mcp"}, args...)...)
	cmd.Stderr = os.Stderr
	return connect(w.t, &mcp.CommandTransport{Command: cmd}, options)
}

func connect(t *testing.T, transport mcp.Transport, options *mcp.ClientOptions) agent {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1.0"}, options).Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { session.Close() })
	return agent{t, session}
}

// args are a tool's arguments, as a model might send them.
type args = map[string]any

// A reply is a tool's result.
type reply struct {
	wire.Record             // where the structured content is one
	Error       *wire.Error `json:"error"` // where the call was refused

	text, structured string
	isError          bool
	size             int // of the whole result, as JSON
}

func (a agent) call(tool string, arguments args) reply {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	check(a.t, err)
	return newReply(a.t, result)
}

func newReply(t *testing.T, result *mcp.CallToolResult) reply {
	t.Helper()
	structured, err := json.Marshal(result.StructuredContent)
	check(t, err)
	whole, err := json.Marshal(result)
	check(t, err)
	r := decode[reply](t, string(structured))
	r.text, r.structured, r.isError, r.size = result.Content[0].(*mcp.TextContent).Text, string(structured), result.IsError, len(whole)
	return r
}

// must makes a call that has to succeed.
func (a agent) must(tool string, arguments args) reply {
	a.t.Helper()
	r := a.call(tool, arguments)
	if r.isError {
		a.t.Fatalf("%s %.300v: %s", tool, arguments, r.text)
	}
	return r
}

// refused makes a call that has to be refused with a code.
func (a agent) refused(code wire.Code, tool string, arguments args) reply {
	a.t.Helper()
	r := a.call(tool, arguments)
	if !r.isError || r.Error == nil || r.Error.Code != code || !strings.Contains(r.text, string(code)) {
		a.t.Fatalf("%s %.300v should be refused with %s: %s", tool, arguments, code, r.text)
	}
	return r
}

// read returns a resource's text.
func (a agent) read(uri string) (string, error) {
	result, err := a.ReadResource(a.t.Context(), &mcp.ReadResourceParams{URI: uri})
	if err != nil {
		return "", err
	}
	return result.Contents[0].Text, nil
}
