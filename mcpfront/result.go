package mcpfront

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	// resultBytes is the largest result that every known client passes to the model uncut. It covers the whole result,
	// which holds the output twice: as text and as structured content.
	resultBytes = 8000
	// frameBytes is left for what the SDK puts around a result.
	frameBytes = 350
	// usualOutput is the output that fits beside an ordinary record.
	usualOutput    = 2900
	maxOutputBytes = 100_000
	// leastOutput holds one search match.
	leastOutput = 450
)

type sizeArg struct {
	MaxOutputBytes int `json:"max_output_bytes,omitempty" jsonschema:"Return more output: up to 100000."`
}

// A shape says which output a result holds, and how much.
type shape struct {
	look wire.Look
	// outputBytes is the caller's own limit on the output. Zero limits the whole result instead.
	outputBytes int
}

func (a sizeArg) shape() shape {
	if a.MaxOutputBytes <= 0 {
		return shape{look: wire.Look{Bytes: usualOutput}}
	}
	n := min(max(a.MaxOutputBytes, leastOutput), maxOutputBytes)
	return shape{look: wire.Look{Bytes: n}, outputBytes: n}
}

// outcome presents work that was waited for: any end but success is a tool error, and so is a
// failure to bring back its files.
func (c *call) outcome(ctx context.Context, view wire.View, s shape) (*mcp.CallToolResult, error) {
	settleErr := c.client.Settle(ctx, &view)
	if settleErr != nil {
		view.Notes = append(view.Notes, display.Clip(settleErr.Error(), 800))
	}
	result, err := c.present(ctx, view, s)
	if status := view.Execution.Status; err == nil && status.Final() && (status != events.Succeeded || settleErr != nil) {
		result.IsError = true
	}
	return result, err
}

// present returns the record. Escaping can make output grow sixfold, so if the result is too
// large it asks for less: cutting here would leave the cursor past bytes that nobody saw.
func (c *call) present(ctx context.Context, view wire.View, s shape) (*mcp.CallToolResult, error) {
	for terse := false; ; {
		record := s.record(view, terse)
		result, err := c.jsonResult(record)
		if err != nil {
			return nil, err
		}
		if record.Kind != events.KindInstall {
			result.Content = []mcp.Content{&mcp.TextContent{Text: c.startNote() + prose(record, view, s.look)}}
		}
		size, limit := outputSize(record), s.outputBytes
		if limit == 0 {
			encoded, err := json.Marshal(result)
			if err != nil {
				return nil, err
			}
			size, limit = len(encoded), resultBytes-frameBytes
		}
		switch least := s.least(); {
		case size <= limit || terse && s.look.Bytes <= least:
			return result, nil
		case s.look.Bytes <= least:
			terse = true
			continue
		default:
			s.look.Bytes = max(least, min(s.look.Bytes, excerptSize(view))*limit/size*9/10)
		}
		status, notes := view.Execution, view.Notes
		if view, err = c.client.Look(ctx, s.look); err != nil {
			return nil, err
		}
		view.Notes = notes
		if !status.Status.Final() {
			view.Execution = status // Keep the status that the caller acted on. The next call shows the end.
		}
	}
}

func (s shape) least() int {
	if s.look.Grep != "" {
		return leastOutput
	}
	return 100
}

func excerptSize(view wire.View) (n int) {
	for _, e := range view.Output {
		n += len(e.Head) + len(e.Tail)
	}
	return n
}

func outputSize(r wire.Record) (n int) {
	for _, output := range []*string{r.Stdout, r.Stderr, r.Output} {
		if output != nil {
			n += len(*output)
		}
	}
	return n
}

// jsonResult returns an object as structured content and, for clients that show only that, as text.
func (c *call) jsonResult(object any) (*mcp.CallToolResult, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return nil, err
	}
	encoded := bytes.TrimSpace(buf.Bytes())
	if c.started != nil {
		started, err := json.Marshal(c.started)
		if err != nil {
			return nil, err
		}
		encoded = fmt.Appendf(encoded[:len(encoded)-1], `,"auto_session_start":%s}`, started)
	}
	return &mcp.CallToolResult{StructuredContent: json.RawMessage(encoded), Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}}, nil
}

func (c *call) errorResult(err error) *mcp.CallToolResult {
	failure := wire.AsError(err)
	failure.Message = display.Clip(display.Plain([]byte(failure.Message)), usualOutput)
	result, _ := c.jsonResult(struct { // Strings always encode.
		Error *wire.Error `json:"error"`
	}{failure})
	result.Content = []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf("%s%s: %s", c.startNote(), failure.Code, failure.Message)}}
	result.IsError = true
	return result
}

func (c *call) startNote() string {
	if c.started == nil {
		return ""
	}
	return fmt.Sprintf("auto_session_start: %s (mode %s)\n", c.started.Workdir, c.started.Mode)
}
