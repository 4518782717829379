package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
)

// A lineClient speaks JSON-RPC by hand, to send what the SDK's client cannot.
type lineClient struct {
	t       *testing.T
	server  *exec.Cmd
	in      io.WriteCloser
	answers *json.Decoder
}

type lineAnswer struct {
	ID     json.RawMessage
	Method string
	Result json.RawMessage
	Error  *jsonrpc.Error
}

func (w *world) lineClient() lineClient {
	server := w.command("mcp")
	in, err := server.StdinPipe()
	check(w.t, err)
	out, err := server.StdoutPipe()
	check(w.t, err)
	check(w.t, server.Start())
	w.t.Cleanup(func() {
		in.Close()
		_ = server.Wait() // A test that cares has waited already.
	})
	return lineClient{w.t, server, in, json.NewDecoder(out)}
}

func (c lineClient) next() (answer lineAnswer) {
	c.t.Helper()
	check(c.t, c.answers.Decode(&answer))
	return answer
}

func (c lineClient) send(line string) lineAnswer {
	c.t.Helper()
	_, err := io.WriteString(c.in, line+"\n")
	check(c.t, err)
	return c.next()
}

// request sends a request of the stateless protocol, whose params are given without their braces.
func (c lineClient) request(method, capabilities, params string) lineAnswer {
	c.t.Helper()
	return c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s,"_meta":{"progressToken":1,`+
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":%s}}}`, method, params, capabilities))
}

// answered passes over notifications.
func (c lineClient) answered(answer lineAnswer) lineAnswer {
	c.t.Helper()
	for answer.Method != "" {
		answer = c.next()
	}
	return answer
}

func TestProtocolSurvivesBadMessages(t *testing.T) {
	c := trustedWorld(t, files{"justfile": recipes("one:\n@echo one")}).lineClient()
	for line, code := range map[string]int64{
		`{"jsonrpc":"2.0","id":`: jsonrpc.CodeParseError, "\xff\x00": jsonrpc.CodeParseError, `[]`: jsonrpc.CodeInvalidRequest,
		`{"id":7}`: jsonrpc.CodeInvalidRequest, `"` + strings.Repeat("a", 9<<20) + `"`: jsonrpc.CodeInvalidRequest,
	} {
		if got := c.send(line); got.Error == nil || got.Error.Code != code {
			t.Errorf("%.50q: %+v", line, got)
		}
	}
	for params, want := range map[string]string{
		`"name":"list","arguments":null`:                              `"recipes"`,
		`"name":"run_task","arguments":null`:                          `\"task\" is required`,
		`"name":"run_task","arguments":[]`:                            "must be an object",
		`"name":"run_task","arguments":{"name":"one"}`:                "its arguments are: args,",
		`"name":"run_task","arguments":{"task":1}`:                    `\"task\" must be a string`,
		`"name":"run_task","arguments":{"task":"one","args":"a b"}`:   "must be an array",
		`"name":"run_task","arguments":{"task":"one","args":[null]}`:  "must be a string",
		`"name":"run_task","arguments":{"task":"one","wait_secs":-1}`: "cannot be negative",
		`"name":"run","arguments":{"task_name":"one","args":["a"]}`:   "must be an object",
		`"name":"wait","arguments":{"task_id":""}`:                    `"isError":true`,
		`"name":"run_task","arguments":{"task":"one","args":null}`:    `"stdout":"one\n"`,
	} {
		contains(t, string(c.answered(c.request("tools/call", "{}", params)).Result), want)
	}
}

func TestProtocolAnswersOpenCallsBeforeItStops(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(heldRecipe)})
	for _, stop := range []func(lineClient) error{
		func(c lineClient) error { return c.in.Close() },
		func(c lineClient) error { return c.server.Process.Signal(syscall.SIGTERM) },
	} {
		c := w.lineClient()
		progress := c.request("tools/call", "{}", `"name":"run_task","arguments":{"task":"held"}`)
		check(t, stop(c))
		contains(t, string(c.answered(progress).Result), `"next":"wait `)
		check(t, c.server.Wait())
	}
	w.release()
	w.await("last", events.Succeeded)
}

func TestProtocolTasksExtension(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(heldRecipe+"; exit 3", "quick:\n@echo quick", "slow:\n@sleep 600")})
	c := w.lineClient()
	const declared = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	type task struct {
		ResultType, TaskID, Status string
		Result                     json.RawMessage
	}
	ask := func(method, capabilities, params string) task {
		t.Helper()
		got := c.answered(c.request(method, capabilities, params))
		if got.Error != nil {
			t.Fatalf("%s %s: %v", method, params, got.Error)
		}
		return decode[task](t, string(got.Result))
	}
	settle := func(id, status string) (got task) {
		eventually(t, "the task ends", func() bool {
			got = ask("tasks/get", declared, `"taskId":"`+id+`"`)
			return got.Status != "working"
		})
		if got.Status != status {
			t.Errorf("got %+v", got)
		}
		return got
	}
	contains(t, string(c.request("server/discover", "{}", `"x":0`).Result), "io.modelcontextprotocol/tasks")
	if got := ask("tools/call", declared, `"name":"run_task","arguments":{"task":"quick","wait_secs":60}`); got.ResultType != "complete" {
		t.Errorf("quick work needs no handle: %+v", got)
	}
	held := ask("tools/call", declared, `"name":"run_task","arguments":{"task":"held"}`)
	if held.ResultType != "task" || held.Status != "working" || held.TaskID != w.show("last").ID {
		t.Fatalf("got %+v", held)
	}
	if got := ask("tools/call", "{}", `"name":"run_task","arguments":{"task":"held","wait_secs":0}`); got.TaskID != "" {
		t.Errorf("a request that does not declare the extension got %+v", got)
	}
	if got := c.request("tasks/get", "{}", `"taskId":"`+held.TaskID+`"`); got.Error == nil || got.Error.Code != -32021 {
		t.Errorf("got %+v", got)
	}
	if got := c.request("tasks/get", declared, `"taskId":"`+events.NewID()+`"`); got.Error == nil || got.Error.Code != jsonrpc.CodeInvalidParams {
		t.Errorf("got %+v", got)
	}
	w.release()
	contains(t, string(settle(held.TaskID, "completed").Result), `"resultType":"complete"`, `"isError":true`, `"exit_code":3`, `before\nafter`)

	slow := ask("tools/call", declared, `"name":"run_task","arguments":{"task":"slow","wait_secs":0}`)
	ask("tasks/cancel", declared, `"taskId":"`+slow.TaskID+`"`)
	settle(slow.TaskID, "cancelled")
}

func TestProtocolVersions(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("one:\n@echo one")})
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		client := mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1.0"}, nil)
		session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: w.command("mcp")}, &mcp.ClientSessionOptions{ProtocolVersion: version})
		check(t, err)
		if got := session.InitializeResult(); got.ProtocolVersion != version || !strings.Contains(got.Instructions, "run_task") {
			t.Errorf("asked for %s, and got %+v", version, got)
		}
		agent{t, session}.wantStdout("one\n", "run_task", args{"task": "one"})
		check(t, session.Close())
	}
}

func TestProtocolWithTheTypeScriptClient(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(heldRecipe, "fail:\n@exit 3"), "mise.toml": "env.COLOUR = 'blue'\n"})
	node, err := exec.LookPath("node")
	modules := filepath.Join(fixture.Checkout(), ".tools", "typescript", "node_modules")
	if err != nil || !w.exists(modules) {
		t.Fatal("node or the TypeScript client is missing: `make test` installs the client")
	}
	script := filepath.Join(fixture.Checkout(), "e2e", "testdata", "typescript", "session.cjs")
	if got := w.finish(w.with("NODE_PATH="+modules).program(node, script, w.binary)); got.code != 0 || got.stdout != "completed\n" {
		t.Errorf("got %+v", got)
	}
}
