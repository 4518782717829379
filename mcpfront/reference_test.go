package mcpfront

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/wire"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func connect(t *testing.T) *mcp.ClientSession {
	ours, theirs := mcp.NewInMemoryTransports()
	must(newServer(t).mcp.Connect(t.Context(), ours, nil))(t)
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), theirs, nil))(t)
	t.Cleanup(func() { session.Close() })
	return session
}

// referenceTable returns the rows of the first table under a heading of docs/mcp.md.
func referenceTable(t *testing.T, heading string) (rows [][]string) {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../docs/mcp.md"))(t)), "\n## "+heading+"\n")
	_, table, _ := strings.Cut(section, "---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Split(strings.Trim(line, "| \n"), " | "))
	}
	return rows
}

// wantNames compares names with those in the first column of a table.
func wantNames(t *testing.T, heading string, want []string) {
	t.Helper()
	var got []string
	for _, row := range referenceTable(t, heading) {
		got = append(got, strings.Split(strings.ReplaceAll(row[0], "`", ""), ", ")...)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("%s (-code +docs):\n%s", heading, diff)
	}
}

func hints(a *mcp.ToolAnnotations) string {
	applies := map[string]bool{"read-only": a.ReadOnlyHint, "idempotent": a.IdempotentHint, "destructive": *a.DestructiveHint, "open-world": *a.OpenWorldHint}
	maps.DeleteFunc(applies, func(_ string, yes bool) bool { return !yes })
	return strings.Join(slices.Sorted(maps.Keys(applies)), ", ")
}

func TestReferenceHasEveryToolAndArgument(t *testing.T) {
	tools := must(connect(t).ListTools(t.Context(), nil))(t).Tools
	wantTools, wantTypes := map[string][]string{}, map[string]string{}
	for _, tool := range tools {
		var schema jsonschema.Schema
		if err := json.Unmarshal(must(json.Marshal(tool.InputSchema))(t), &schema); err != nil {
			t.Fatal(err)
		}
		var required, optional []string
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			if slices.Contains(schema.Required, name) {
				required = append(required, "**`"+name+"`**")
			} else {
				optional = append(optional, "`"+name+"`")
			}
			if kind := schema.Properties[name].Type; !strings.Contains(wantTypes[name], kind) {
				wantTypes[name] = strings.TrimPrefix(wantTypes[name]+" or "+kind, " or ")
			}
		}
		wantTools[tool.Name] = []string{strings.Join(append(required, optional...), ", "), hints(tool.Annotations)}
	}
	gotTools, gotTypes := map[string][]string{}, map[string]string{}
	for _, row := range referenceTable(t, "Tools") {
		gotTools[strings.Trim(row[0], "`")] = row[1:3]
	}
	for _, row := range referenceTable(t, "Arguments") {
		gotTypes[strings.Trim(row[0], "`")] = row[1]
	}
	if diff := cmp.Diff(wantTools, gotTools) + cmp.Diff(wantTypes, gotTypes); diff != "" {
		t.Errorf("(-code +docs):\n%s", diff)
	}
	// A client puts the list in the model's context, and some model APIs reject a list of types.
	if list := string(must(json.Marshal(tools))(t)); len(list) > 12_000 || strings.Contains(list, `"type":[`) {
		t.Errorf("the tool list has %d bytes: %s", len(list), list)
	}
}

func TestReferenceHasEveryResourceFieldAndCode(t *testing.T) {
	session := connect(t)
	var uris, fields, codes []string
	for _, r := range must(session.ListResources(t.Context(), nil))(t).Resources {
		uris = append(uris, r.URI)
	}
	for _, r := range must(session.ListResourceTemplates(t.Context(), nil))(t).ResourceTemplates {
		uris = append(uris, r.URITemplate)
	}
	wantNames(t, "Resources", uris)

	for field := range reflect.TypeFor[wire.Record]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields = append(fields, name)
	}
	wantNames(t, "The execution record", fields)

	for _, match := range regexp.MustCompile(` Code = "(\w+)"`).FindAllSubmatch(must(os.ReadFile("../events/wire/error.go"))(t), -1) {
		codes = append(codes, string(match[1]))
	}
	wantNames(t, "Error codes", codes)
}
