package mcpfront

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers/files"
)

type logsArgs struct {
	TaskID string `json:"task_id,omitempty" jsonschema:"An execution's id."`
	Tail   int    `json:"tail,omitempty" jsonschema:"Only the last lines of each stream."`
	Grep   string `json:"grep,omitempty" jsonschema:"Only the lines that match this RE2 expression, numbered. (?i) ignores case."`
	Cursor string `json:"cursor,omitempty" jsonschema:"From an earlier result: read on from there."`
	projectArg
	sizeArg
}

func (c *call) logs(ctx context.Context, args logsArgs) (*mcp.CallToolResult, error) {
	switch {
	case args.Tail < 0 || args.Tail > 0 && args.Grep != "":
		return nil, wire.Errorf(wire.InvalidRequest, "give either tail, a number of lines, or grep")
	case args.TaskID == "" && (args.Grep != "" || args.Cursor != ""):
		return nil, wire.Errorf(wire.InvalidRequest, `grep and cursor need a task_id; "last" is your newest execution`)
	case args.TaskID == "":
		return c.recent(ctx, args.Project)
	}
	shape := args.shape()
	look := &shape.look
	look.Tail, look.Grep, look.Page = args.Tail, args.Grep, args.Cursor != "" && args.Tail == 0
	look.Content = args.Tail == 0 && args.Grep == "" && args.Cursor == ""
	var err error
	if look.From, err = wire.ParseCursor(args.Cursor); err != nil {
		return nil, err
	}
	view, err := c.find(ctx, idArgs{args.TaskID, args.projectArg}, &shape)
	if err != nil {
		return nil, err
	}
	c.client.NoteUnsettled(&view)
	return c.present(ctx, view, shape)
}

// recent lists the project's last executions, or with no project those of any allowed one.
func (c *call) recent(ctx context.Context, project string) (*mcp.CallToolResult, error) {
	var info wire.ProjectInfo
	source, err := c.source(ctx, project)
	if err == nil && c.overHTTP() {
		info.Project = project // The token says which projects it may see.
	} else if err == nil {
		info, err = client.Call(ctx, c.client, wire.OpProject, source)
	}
	if err != nil && (project != "" || !wire.Is(err, wire.NoProject)) {
		return nil, err
	}
	records, err := c.client.Records(ctx, wire.Filter{Project: info.Project, Limit: 10})
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r wire.Record) bool {
		return info.Project == "" && files.CheckAllowed(source.Env, r.Project) != nil
	})
	type listing struct {
		Executions []wire.Record `json:"executions"`
	}
	for i := range records {
		r := &records[i]
		r.Args, r.Reason, r.Usage, r.Hosts, r.Denials = clipWords(r.Args, 60), display.Clip(r.Reason, 60), nil, nil, nil
		r.Command = clipCommand(r.Command, 80)
	}
	result, err := c.jsonResult(listing{append([]wire.Record{}, records...)})
	if encoded, _ := json.Marshal(result); err == nil && len(encoded) > resultBytes-frameBytes {
		// There is no room for the JSON twice, so the text gets one line for each execution.
		var lines strings.Builder
		for _, r := range records {
			lines.WriteString(display.Clip(r.ID+" "+string(r.Status)+" "+narrate.Asked(r), 100) + "\n")
		}
		result.Content = []mcp.Content{&mcp.TextContent{Text: c.startNote() + lines.String()}}
	}
	return result, err
}
