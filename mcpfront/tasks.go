package mcpfront

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// The MCP Tasks extension, which the SDK lacks. A client that declares it gets a handle for slow
// work and polls by itself, so the model need not. A task's id is the execution's.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	// handoverWait is how long such a client's call waits, so that quick work needs no polling.
	handoverWait = time.Second

	codeMissingCapability = -32021
	capabilitiesKey       = "io.modelcontextprotocol/clientCapabilities"
)

type task struct {
	mcp.ResultBase
	ResultType    string          `json:"resultType"`
	TaskID        string          `json:"taskId"`
	Status        string          `json:"status"`
	StatusMessage string          `json:"statusMessage,omitempty"`
	CreatedAt     time.Time       `json:"createdAt"`
	LastUpdatedAt time.Time       `json:"lastUpdatedAt"`
	TTL           *int            `json:"ttlMs"` // null: the log keeps it for ever
	PollInterval  int             `json:"pollIntervalMs"`
	Result        *finishedResult `json:"result,omitempty"`
}

type finishedResult struct {
	ResultType        string        `json:"resultType"`
	Content           []mcp.Content `json:"content"`
	StructuredContent any           `json:"structuredContent"`
	IsError           bool          `json:"isError"`
}

type acknowledgement struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
}

type taskParams struct {
	mcp.ParamsBase
	TaskID string `json:"taskId"`
}

func newTask(resultType string, x events.Execution) *task {
	t := &task{
		ResultType: resultType, TaskID: x.ID, Status: "working", StatusMessage: string(x.Status), PollInterval: 500, CreatedAt: x.RequestedAt,
		LastUpdatedAt: slices.MaxFunc([]time.Time{x.RequestedAt, x.ApprovedAt, x.StartedAt, x.FinishedAt}, time.Time.Compare),
	}
	if x.Status == events.Cancelled {
		t.Status = "cancelled"
	} else if x.Status.Final() {
		t.Status = "completed" // A failed task is a result too; "failed" is for errors of the protocol.
	}
	return t
}

// declaresTasks reads the request's own capabilities: an earlier declaration does not count.
func declaresTasks(meta map[string]any) bool {
	capabilities, _ := meta[capabilitiesKey].(map[string]any)
	extensions, _ := capabilities["extensions"].(map[string]any)
	_, declared := extensions[tasksExtension]
	return declared
}

type handoverKey struct{}

// handoverOf returns where a tool puts an unfinished execution to return it as an MCP task. It is nil if the client
// does not support those.
func handoverOf(ctx context.Context) *events.Execution {
	x, _ := ctx.Value(handoverKey{}).(*events.Execution)
	return x
}

// handingOverTasks replaces a tool's result with a task, which a tool's own handler cannot return.
func (s *Server) handingOverTasks(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil && declaresTasks(call.Params.Meta) {
			var unfinished events.Execution
			result, err := next(context.WithValue(ctx, handoverKey{}, &unfinished), method, req)
			if err == nil && unfinished.ID != "" {
				return newTask("task", unfinished), nil
			}
			return result, err
		}
		if _, ok := req.GetParams().(*taskParams); ok {
			ctx = context.WithValue(ctx, requestKey{}, req)
		}
		return next(ctx, method, req)
	}
}

// requestKey carries a request to a custom method, which the SDK gives only its parameters.
type requestKey struct{}

func (s *Server) addTaskMethods() error {
	acknowledged := func() *acknowledgement { return &acknowledgement{ResultType: "complete"} }
	return errors.Join(
		addTaskMethod(s, "tasks/get", func(ctx context.Context, c *call, view wire.View, shape shape) (*task, error) {
			t := newTask("complete", view.Execution)
			if t.Status != "completed" {
				return t, nil
			}
			result, err := c.outcome(ctx, view, shape)
			if err == nil {
				t.Result = &finishedResult{"complete", result.Content, result.StructuredContent, result.IsError}
			}
			return t, err
		}),
		addTaskMethod(s, "tasks/cancel", func(ctx context.Context, c *call, view wire.View, _ shape) (*acknowledgement, error) {
			_, err := client.Call(ctx, c.client, wire.OpCancel, wire.Look{ID: view.Execution.ID})
			return acknowledged(), err
		}),
		// No task ever asks for input, so there is nothing that an update could answer.
		addTaskMethod(s, "tasks/update", func(context.Context, *call, wire.View, shape) (*acknowledgement, error) {
			return acknowledged(), nil
		}),
	)
}

func addTaskMethod[R mcp.Result](s *Server, method string, handle func(context.Context, *call, wire.View, shape) (R, error)) error {
	return mcp.AddReceivingCustomMethod(s.mcp, method, func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (result R, err error) {
		if params == nil || !declaresTasks(params.Meta) {
			return result, &jsonrpc.Error{
				Code: codeMissingCapability, Message: "the request must declare the extension " + tasksExtension,
				Data: json.RawMessage(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`),
			}
		}
		c, shape := s.newCall(ctx, ctx.Value(requestKey{}).(mcp.Request)), sizeArg{}.shape()
		if extra := c.request.GetExtra(); extra != nil && extra.Header != nil && extra.Header.Get("Mcp-Name") != params.TaskID {
			return result, &jsonrpc.Error{Code: mcp.CodeHeaderMismatch, Message: "the header Mcp-Name must be the task's id"}
		}
		view, err := c.find(ctx, idArgs{TaskID: params.TaskID}, &shape)
		if err == nil {
			result, err = handle(ctx, c, view, shape)
		}
		if err != nil {
			return result, rpcError(err)
		}
		return result, nil
	})
}
