package mcpfront

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	// firstWithoutBatches is the version of the protocol that dropped JSON-RPC batches.
	firstWithoutBatches = "2025-06-18"
	maxBatchMessages    = 1000
)

// A batch gathers the answers to one JSON-RPC batch, which go out together as an array. The SDK
// can do that too, but it ends the session at a batch with one bad message or a repeated id.
type batch struct {
	answers [][]byte
	missing int // answers still to come
}

// batching reports whether the version that an initialize request asks for has batches.
func batching(initialize *jsonrpc.Request) bool {
	var params struct{ ProtocolVersion string }
	err := json.Unmarshal(initialize.Params, &params)
	return err == nil && params.ProtocolVersion < firstWithoutBatches
}

// openBatch returns the messages of a batch that the SDK is to serve, one on each line.
func (a *answers) openBatch(line []byte) ([]byte, *jsonrpc.Error) {
	var messages []json.RawMessage
	switch err := json.Unmarshal(line, &messages); {
	case !a.batching:
		return nil, invalid("batches need an initialize with protocol 2025-03-26 or earlier: send one message on each line")
	case err != nil || len(messages) == 0 || len(messages) > maxBatchMessages:
		return nil, invalid(fmt.Sprintf("a batch must have from 1 to %d messages", maxBatchMessages))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	b := new(batch)
	var lines []byte
	for _, message := range messages {
		call, failure := decodeCall(message)
		if call != nil && a.batches[call.ID] != nil {
			failure = invalid("this id is in use by another request: give each its own")
		}
		if failure != nil {
			b.answers = append(b.answers, refusal(message, failure))
			continue
		}
		if call != nil {
			a.batches[call.ID] = b
			b.missing++
			a.open++
		}
		lines = append(append(lines, message...), '\n')
	}
	_ = a.sendIfWhole(b) // If the client has gone, its input ends too.
	return lines, nil
}

// gather takes an answer that belongs to a batch, and reports whether it did. The caller holds the lock.
func (a *answers) gather(answer []byte) (bool, error) {
	if len(a.batches) == 0 {
		return false, nil
	}
	message, _ := jsonrpc.DecodeMessage(answer) // The SDK has just encoded it.
	response, ok := message.(*jsonrpc.Response)
	if !ok || a.batches[response.ID] == nil {
		return false, nil
	}
	b := a.batches[response.ID]
	delete(a.batches, response.ID)
	b.answers = append(b.answers, bytes.Clone(bytes.TrimSpace(answer)))
	b.missing--
	return true, a.sendIfWhole(b)
}

// sendIfWhole sends nothing for a batch that has only notifications.
func (a *answers) sendIfWhole(b *batch) error {
	if b.missing > 0 || len(b.answers) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(a.out, "[%s]\n", bytes.Join(b.answers, []byte(",")))
	return err
}
