package protected_test

import (
	"testing"

	"github.com/runclerk/runclerk/workers/files/protected"
)

func TestFind(t *testing.T) {
	rules := protected.Rules{Extra: protected.HookPaths("tools/hooks/_"), Granted: []string{".", ".zed", ".idea/modules.xml"}}
	for file, want := range map[string]string{
		".claude/settings.local.json":       ".claude",
		".MCP.Json":                         ".MCP.Json",
		".vſcode/tasks.json":                ".vſcode",
		"web/.vscode/tasks.json":            "web/.vscode",
		"lib/.git/config":                   "lib/.git",
		".github/hooks/a.json":              ".github/hooks",
		".config/lefthook.yml":              ".config/lefthook.yml",
		"app.code-workspace":                "app.code-workspace",
		"Tools/hooks/pre-commit":            "Tools/hooks",
		".idea/workspace.xml":               ".idea",
		".claude/node_modules/a/index.js":   ".claude",
		".idea/modules.xml":                 "",
		".zed/tasks.json":                   "",
		".github/workflows/ci.yml":          "",
		"lib/HEAD":                          "lib/HEAD",
		"lib/head":                          "",
		".gitignore":                        "",
		"hooks/use.js":                      "",
		"tools/hooks.go":                    "",
		"node_modules/a/.vscode/tasks.json": "",
	} {
		if got, found := rules.Find(file); got != want || found != (want != "") {
			t.Errorf("Find(%q) = %q, %v; want %q", file, got, found, want)
		}
	}
}

func TestLeads(t *testing.T) {
	rules := protected.Rules{Extra: []string{"tools/hooks"}}
	for file, want := range map[string]bool{".github": true, "web/.Config": true, "tools": true, "tool": false, "node_modules/a/.github": false} {
		if got := rules.Leads(file); got != want {
			t.Errorf("Leads(%q) = %v", file, got)
		}
	}
}

func TestHooksInTheRootLeaveTheRestOpen(t *testing.T) {
	rules := protected.Rules{Extra: protected.HookPaths(".")}
	for file, want := range map[string]bool{"pre-commit": true, "main.go": false} {
		if _, got := rules.Find(file); got != want {
			t.Errorf("Find(%q) = %v", file, got)
		}
	}
}
