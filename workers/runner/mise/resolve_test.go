package mise_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

func TestResolve(t *testing.T) {
	w := newWorld(t, fixture.Files{"mise.toml": `
[tools]
node = ["22", "20"]
go = "system"
"http:hello" = { version = "prefix:1.2", TOOL }
[tasks.a]
run = "true"
tools = { "npm:@scope/tool" = "3" }
`})
	cfg := w.load()
	// A request is a tool and a version, and "" a refusal.
	for request, want := range map[string]string{
		"node|": "node 22 true", "node|18": "node 18 true", "node@18|": "node 18 true", "node@18|18": "node 18 true",
		"node|lts/iron": "node lts/iron true", "jq|": "jq latest true", "no-such-tool|": "no-such-tool latest false",
		"http:hello|": "http:hello prefix:1.2 true", "npm:@scope/tool|": "npm:@scope/tool 3 true",
		"npm:@scope/other@1.0.0-rc.1|": "npm:@scope/other 1.0.0-rc.1 false", "go:example.com/a/b|": "go:example.com/a/b latest false",

		"|": "", "node@18|20": "", "node[postinstall=id]|": "", "node|22[postinstall=id]": "", "--help|": "", "node|--force": "",
		"node|path:/usr": "", "node@ref:main|": "", "node|ref-main": "", "go|": "", "node|../x": "", "node jq|": "", "node\n|": "",
		"asdf:https://example.com/x|": "", "asdf:../x|": "", "npm:a/../b|": "", strings.Repeat("x", 600) + "|": "",
	} {
		name, version, _ := strings.Cut(request, "|")
		tool, err := mise.Resolve(t.Context(), w.Host, cfg, name, version)
		if got := fmt.Sprint(tool.Name, " ", tool.Version, " ", tool.Known); want == "" && !wire.Is(err, wire.InvalidTool) || want != "" && (got != want || err != nil) {
			t.Errorf("%q: got %s, %v; want %q", request, got, err, want)
		}
	}
}
