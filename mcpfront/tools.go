package mcpfront

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/wire"
)

// The tool list is static and short: a client puts all of it in the model's context.
func (s *Server) addTools() error {
	no, yes := new(false), new(true)
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: no, OpenWorldHint: no}
	// A task may be granted the network, and an install always has it.
	runs := &mcp.ToolAnnotations{DestructiveHint: yes, OpenWorldHint: yes}
	installs := &mcp.ToolAnnotations{IdempotentHint: true, DestructiveHint: no, OpenWorldHint: yes}
	stops := &mcp.ToolAnnotations{IdempotentHint: true, DestructiveHint: yes, OpenWorldHint: no}
	adds := &mcp.ToolAnnotations{IdempotentHint: true, DestructiveHint: no, OpenWorldHint: no}
	return errors.Join(
		addTool(s, "list", reads, (*call).list,
			"List the tasks that you may run, with their parameters."),
		addTool(s, "run_task", runs, (*call).runTask,
			"Run a task in the sandbox, with its dependencies and no stdin. If it outlasts wait_secs it goes on, and the result says what to call next."),
		addTool(s, "run", runs, (*call).run,
			"Run a task as run_task does, with arguments by name and with long or multi-line text as content."),
		addTool(s, "exec", runs, (*call).exec,
			"Run a bash command in the sandbox, with no stdin; it waits as run_task does. Locally, /tmp and what & starts last for the session, but cd and export do not."),
		addTool(s, "wait", reads, (*call).wait,
			"Wait again for an execution. With the cursor of an earlier result, returns only the new output."),
		addTool(s, "logs", reads, (*call).logs,
			"Without task_id: the last 10 executions. With it: that one's record and output; narrow a long output with grep or tail, or page it with cursor."),
		addTool(s, "cancel", stops, (*call).cancel,
			"Stop an execution and all its processes."),
		addTool(s, "install_tool", installs, (*call).installTool,
			"Install a tool with mise. Returns the resolved version and the install path. Changes no config."),
		addTool(s, "list_commands", reads, (*call).listCommands,
			"List mise's commands, each with its effect: read, write or destructive. No effect means unclassified, not safe."),
		addTool(s, "session_start", adds, (*call).sessionStart,
			"Set the default project. Optional: the first call starts a session where the server was started."),
		addTool(s, "info", reads, (*call).info,
			"Show the project, its mode and trust, the sandbox level, the workers, and the URI of the guide."),
		addTool(s, "init", adds, (*call).init,
			"Write a starter justfile whose recipes are open to agents. Never overwrites one. The user must then trust it."),
	)
}

// addTool derives the input schema from Args. Every failure is a tool error that the model can read.
func addTool[Args any](s *Server, name string, annotations *mcp.ToolAnnotations, handle func(*call, context.Context, Args) (*mcp.CallToolResult, error), description string) error {
	schema, err := jsonschema.For[Args](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[values](): {AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "array", Items: &jsonschema.Schema{Type: "string"}}}},
	}})
	if err != nil {
		return err
	}
	for _, property := range schema.Properties {
		if len(property.Types) == 2 { // ["null", T], which some model APIs reject
			property.Type, property.Types = property.Types[1], nil
		}
	}
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: schema, Annotations: annotations}
	s.mcp.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		c := s.newCall(ctx, req)
		c.progress = req.Params.GetProgressToken()
		var args Args
		err := decodeArguments(req.Params.Arguments, schema, &args)
		var result *mcp.CallToolResult
		if err == nil {
			result, err = handle(c, ctx, args)
		}
		if err != nil {
			result = c.errorResult(err)
		}
		if s.Called != nil {
			s.Called(name, result.IsError)
		}
		return result, nil
	})
	return nil
}

func decodeArguments[Args any](raw json.RawMessage, schema *jsonschema.Schema, args *Args) error {
	var given map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return wire.Errorf(wire.InvalidRequest, "arguments must be an object")
	}
	known := func() string { return strings.Join(slices.Sorted(maps.Keys(schema.Properties)), ", ") }
	for name := range given {
		if schema.Properties[name] == nil {
			return wire.Errorf(wire.InvalidRequest, "this tool has no argument %.60q; its arguments are: %s", name, known())
		}
	}
	for _, name := range schema.Required {
		if value := given[name]; value == nil || bytes.Equal(value, []byte("null")) {
			return wire.Errorf(wire.InvalidRequest, "the argument %q is required; this tool's arguments are: %s", name, known())
		}
	}
	if given == nil {
		return nil
	}
	err := json.Unmarshal(raw, args)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		path := strings.Split(wrong.Field, ".")
		if i := slices.IndexFunc(path, func(name string) bool { return schema.Properties[name] != nil }); i >= 0 {
			return wire.Errorf(wire.InvalidRequest, "the argument %q must be %s, and has a JSON %s", path[i], describe(schema.Properties[path[i]]), wrong.Value)
		}
	}
	if err != nil {
		return wire.Errorf(wire.InvalidRequest, "%v", err)
	}
	return nil
}

func describe(schema *jsonschema.Schema) string {
	switch schema.Type {
	case "array", "object":
		return "an " + schema.Type + " of strings"
	case "integer":
		return "a whole number"
	}
	return "a " + schema.Type
}

// A word is a string. Models also send numbers and booleans for words, which mean the same.
type word string

func (w *word) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(w))
	case '{', '[', 'n':
		return errors.New("each value in args must be a string")
	}
	*w = word(data)
	return nil
}

// values is one word or a list of them.
type values []word

func (v *values) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[', 'n':
		return json.Unmarshal(data, (*[]word)(v))
	}
	*v = make(values, 1)
	return json.Unmarshal(data, &(*v)[0])
}

func strs(words []word) (list []string) {
	for _, w := range words {
		list = append(list, string(w))
	}
	return list
}
