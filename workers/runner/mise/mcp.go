package mise

import (
	"context"
	"fmt"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// oneExchange is a script that sends $2 to `mise mcp` and prints the answer, or fails. The server drops pending answers
// soon after its input ends, so a FIFO keeps the input open until the answer arrives.
const oneExchange = `dir=$(command -p mktemp -d) && command -p mkfifo "$dir/in" || exit
"$1" mcp <"$dir/in" | {
	exec 3>"$dir/in"
	command -p rm -r "$dir"
	printf %s "$2" >&3
	command -p grep -m 1 '"id":2[,}]'
}`

const session = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"runclerk","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":%q,"params":%s}
`

// resource reads one of the resources of mise's own MCP server. That is the only place where mise
// prints some facts, such as the project's root and a task's dir as it was given.
func (a asker) resource(ctx context.Context, into any, view wire.MiseView) error {
	return a.request(ctx, into, "resources/read", fmt.Sprintf(`{"uri":"mise://%s"}`, view))
}

// request makes one request of a fresh `mise mcp`, and decodes the JSON text in the answer.
func (a asker) request(ctx context.Context, into any, method, params string) error {
	call := a.call
	call.Argv = []string{"/bin/sh", "-c", oneExchange, "sh", call.Argv[0], fmt.Sprintf(session, method, params)}
	return a.try(call, into, func(call runner.Call) ([]byte, error) {
		out, err := a.exec(ctx, call)
		if err != nil {
			return nil, err
		}
		var answer struct {
			Result struct{ Content, Contents []struct{ Text string } }
			Error  struct{ Message string }
		}
		if err := decode(out, &answer); err != nil {
			return nil, err
		}
		texts := slices.Concat(answer.Result.Content, answer.Result.Contents)
		if len(texts) == 0 {
			return nil, failure(answer.Error.Message)
		}
		return []byte(texts[0].Text), nil
	})
}
