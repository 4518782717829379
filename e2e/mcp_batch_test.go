package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func initializeLine(version string) string {
	return `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + version + `","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
}

const (
	initializedLine = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	pingLine        = `{"jsonrpc":"2.0","id":"ping","method":"ping"}`
	runOneLine      = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_task","arguments":{"task":"one"}}}`
)

func batchOf(messages ...string) string { return "[" + strings.Join(messages, ", ") + "]" }

func TestProtocolAnswersABatchWhereTheVersionHasThem(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("one:\n@echo one")})
	c := w.lineClient()
	c.send(initializeLine("2025-03-26"))
	// The first has only a notification, and gets no answer.
	_, err := io.WriteString(c.in, batchOf(initializedLine)+"\n"+batchOf(runOneLine, pingLine, pingLine, "7")+"\n")
	check(t, err)
	var answers []lineAnswer
	check(t, c.answers.Decode(&answers))
	results, refusals := map[string]string{}, 0
	for _, answer := range answers {
		if answer.Error != nil {
			refusals++
		} else {
			results[string(answer.ID)] = string(answer.Result)
		}
	}
	contains(t, results["1"], `"stdout":"one\n"`)
	if results[`"ping"`] != "{}" || refusals != 2 || len(answers) != 4 {
		t.Errorf("got %v and %d refusals", results, refusals)
	}

	later := w.lineClient()
	later.send(initializeLine("2025-06-18"))
	if got := later.send(batchOf(pingLine)); got.Error == nil || !strings.Contains(got.Error.Message, "2025-03-26") {
		t.Errorf("under a version with no batches, one got %+v", got)
	}
	if got := later.send(pingLine); got.Error != nil {
		t.Errorf("the session did not go on: %v", got.Error)
	}
}

func TestProtocolAnswersABatchOverHTTP(t *testing.T) {
	c := newCrew(t, nil)
	got := c.alice.answers(http.StatusOK, batchOf(pingLine, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`), "Mcp-Protocol-Version", "2025-03-26")
	contains(t, got, `"id":"ping"`, `"run_task"`)
}
