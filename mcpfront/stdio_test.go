package mcpfront

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
)

type noDaemon struct{}

func (noDaemon) Dial(context.Context) (rpc.Peer, error) {
	return rpc.Peer{}, errors.New("there is no daemon")
}

func newServer(t testing.TB) *Server {
	s, err := New(Config{Client: client.New(noDaemon{}, func(string) (string, bool) { return "", false }), Dir: "/"})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Whatever a client sends, the server writes only JSON lines, and answers the next request.
func FuzzStdio(f *testing.F) {
	const initialize = `{"jsonrpc":"2.0","id":"first","method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"fuzz","version":"1"}}}`
	const last = "the last request"
	for _, seed := range []string{
		"", "\ufeff{}\r\n", `{"id":`, `[]`, `null`, `{"jsonrpc":"2.0","id":{},"method":"ping"}`, `{"jsonrpc":"2.0","id":1.5,"method":"ping"}`,
		`{"jsonrpc":"2.0","id":1,"result":{}}`, `{"jsonrpc":"2.0","id":1}`, `{"jsonrpc":"2.0","method":"tools/call"}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping"}{"jsonrpc":"2.0","id":1,"method":"ping"}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":null}`,
		`{"jsonrpc":"2.0","id":1,"method":"tasks/get"}`,
		`[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","id":1,"method":"ping"},[],{"jsonrpc":"2.0","method":"x"}]`,
		`{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"mise://tools?%"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":{"task_name":"a","args":{"b":[1,null]}}}}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","params":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		in := io.MultiReader(strings.NewReader(initialize+"\n"), bytes.NewReader(sent), strings.NewReader("\n"+`{"jsonrpc":"2.0","id":"`+last+`","method":"ping"}`))
		var out bytes.Buffer
		if err := newServer(t).ServeStdio(t.Context(), in, &out); err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(out.Bytes()) {
			if !json.Valid(line) || bytes.Contains(line, []byte("runclerk has a bug")) {
				t.Errorf("the server wrote %q", line)
			}
		}
		if !strings.Contains(out.String(), last) {
			t.Errorf("the session ended early:\n%s", &out)
		}
	})
}
