package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

func readAnthropic(body []byte) (results []string, offersTools bool) {
	var request struct {
		Tools    []json.RawMessage
		Messages []struct{ Content json.RawMessage }
	}
	_ = json.Unmarshal(body, &request)
	for _, message := range request.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // Plain text has none.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, textOf(block.Content))
			}
		}
	}
	return results, len(request.Tools) > 0
}

func replyAnthropic(w io.Writer, id string, call *Call) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "done"}, "end_turn"
	if call != nil {
		block = object{"type": "tool_use", "id": id, "name": call.Tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(call.Arguments)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	send(w, object{"type": "message_start", "message": object{
		"id": "message_" + id, "type": "message", "role": "assistant", "model": "scripted", "content": []object{}, "usage": usage,
	}})
	send(w, object{"type": "content_block_start", "index": 0, "content_block": block})
	send(w, object{"type": "content_block_delta", "index": 0, "delta": delta})
	send(w, object{"type": "content_block_stop", "index": 0})
	send(w, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage})
	send(w, object{"type": "message_stop"})
}

func readOpenAI(body []byte) (results []string, offersTools bool) {
	var request struct {
		Tools []json.RawMessage
		Input []struct {
			Type   string
			Output json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &request)
	for _, item := range request.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			results = append(results, textOf(item.Output))
		}
	}
	return results, len(request.Tools) > 0
}

func replyOpenAI(w io.Writer, id string, call *Call) {
	var item object
	switch {
	case call == nil:
		item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "done"}}}
	case call.Text != "":
		item = object{"type": "custom_tool_call", "call_id": id, "name": call.Tool, "input": call.Text}
	default:
		item = object{"type": "function_call", "call_id": id, "name": call.Tool, "arguments": encode(call.Arguments)}
		if call.Namespace != "" {
			item["namespace"] = call.Namespace
		}
	}
	send(w, object{"type": "response.created", "response": object{"id": id}})
	send(w, object{"type": "response.output_item.done", "item": item})
	send(w, object{"type": "response.completed", "response": object{"id": id}})
}

func readGemini(body []byte) (results []string, offersTools bool) {
	var request struct {
		Tools    []json.RawMessage
		Contents []struct {
			Parts []struct {
				FunctionResponse *struct {
					Response struct{ Output, Error string }
				}
			}
		}
	}
	_ = json.Unmarshal(body, &request)
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if answer := part.FunctionResponse; answer != nil {
				results = append(results, cmp.Or(answer.Response.Output, answer.Response.Error))
			}
		}
	}
	return results, len(request.Tools) > 0
}

func replyGemini(w io.Writer, id string, call *Call) {
	part := object{"text": "done"}
	if call != nil {
		part = object{"functionCall": object{"id": id, "name": call.Tool, "args": call.Arguments}}
	}
	candidate := object{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}
	fmt.Fprintf(w, "data: %s\n\n", encode(object{"candidates": []object{candidate}}))
}
