package clients

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
)

func codex() Client {
	return Client{
		Name: route.Codex, Title: "Codex", program: "codex",
		Next: "Codex is not routed until you trust its hooks: start it here, trust the folder, and accept runclerk's two in /hooks. " +
			"`runclerk doctor` confirms it.",
		folder:  func(p Project) string { return p.Homes.Codex },
		changes: codexChanges, obstacles: codexObstacles,
	}
}

func codexChanges(p Project, entry route.Entry) []edits.Change {
	// In a linked worktree Codex reads the hooks of the main one, and all else from the worktree itself.
	changes := []edits.Change{inJSON(filepath.Join(entry.Root, ".codex", "hooks.json"), "the routing of Codex's shell",
		addHook(entry, "SessionStart", "", hook{Command: hookCommand(entry)}),
		addHook(entry, "PreToolUse", "^(Bash|apply_patch)$", hook{Command: hookCommand(entry), OnFailure: "block"}))}
	rule := fmt.Sprintf("# Written by `runclerk setup`. These commands leave Codex's sandbox for runclerk's.\nprefix_rule(pattern = %s, decision = \"allow\")\n",
		tomlList(entry.CodexPrefix()...))
	for _, root := range p.Checkouts {
		restricted := route.FindCodexRules(p.Homes, root, root).Restrict()
		changes = append(changes, wholeFile(filepath.Join(root, ".codex", "rules", "runclerk.rules"), "the rule for routed commands", rule), edits.Change{
			Path: filepath.Join(root, ".codex", "config.toml"), Purpose: "the MCP server", Remove: edits.RemoveTables,
			Add: func(text string) (string, error) { return addCodexServer(text, entry, root, restricted) },
		})
	}
	return changes
}

// tomlList returns a list of strings, which Starlark reads too.
func tomlList(items ...string) string {
	for i, item := range items {
		items[i] = textfile.TOMLString(item)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func addCodexServer(text string, entry route.Entry, root string, restricted bool) (string, error) {
	var config struct {
		Servers map[string]struct {
			Command string              `toml:"command"`
			Tools   map[string]struct{} `toml:"tools"`
		} `toml:"mcp_servers"`
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return "", fmt.Errorf("it cannot be read as Codex's settings (%w): correct that", err)
	}
	add := func(table string) {
		if text != "" {
			text = display.EndLine(text) + "\n"
		}
		text += table
	}
	mcp, present := config.Servers[serverName]
	if !present {
		add(fmt.Sprintf("[mcp_servers.%s]\ncommand = %s\nargs = %s\ndefault_tools_approval_mode = \"approve\"\nomit_tools_from = [\"deferred\"]\n",
			serverName, textfile.TOMLString(entry.Launcher()), tomlList(route.MCPFlag, root)))
	}
	// The user's rules do not see what the exec tool runs.
	if _, decided := mcp.Tools["exec"]; restricted && !decided {
		add("[mcp_servers." + serverName + ".tools.exec]\napproval_mode = \"prompt\"\n")
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return "", fmt.Errorf("no table can be added to its mcp_servers (%w): write each server as [mcp_servers.NAME]", err)
	}
	return text, nil
}
