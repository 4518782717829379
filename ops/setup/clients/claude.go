package clients

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/ops/setup/jsonedit"
	"github.com/runclerk/runclerk/workers/files"
)

func claude() Client {
	return Client{
		Name: route.Claude, Title: "Claude Code", program: "claude",
		Next:    "Restart Claude Code if it is open in this project.",
		folder:  func(p Project) string { return p.Homes.Claude },
		changes: claudeChanges, obstacles: claudeObstacles,
	}
}

type claudeSettings struct {
	Env         map[string]string
	Permissions struct{ Deny, Ask []string }
	Sandbox     struct{ Enabled *bool }
}

// claudeLocal returns the person's own settings for the project. Claude Code also reads them in subfolders and linked worktrees.
func claudeLocal(root string) string { return filepath.Join(root, ".claude", "settings.local.json") }

// claudeLayers returns the settings files, each of which overrides those before it.
func claudeLayers(p Project) []layer[claudeSettings] {
	paths := []string{
		filepath.Join(p.Homes.Claude, "settings.json"), filepath.Join(p.Root, ".claude", "settings.json"), claudeLocal(p.Root), claudeLocal(p.Checkouts[0]),
	}
	for _, managed := range []string{"/etc/claude-code", "/Library/Application Support/ClaudeCode"} {
		more, _ := filepath.Glob(managed + "/managed-settings.d/*.json") // The pattern is well formed.
		paths = slices.Concat(paths, []string{managed + "/managed-settings.json"}, more)
	}
	return readLayers[claudeSettings](paths...)
}

func claudeChanges(p Project, entry route.Entry) []edits.Change {
	const tools = "mcp__" + serverName
	layers := claudeLayers(p)
	local := []jsonedit.Addition{
		jsonedit.Set(entry.Launcher(), "env", route.PrefixVariable),
		addHook(entry, "SessionStart", "", hook{Command: hookCommand(entry)}),
		jsonedit.Append(tools, "permissions", "allow"),
		jsonedit.Append(claudeRule("Edit", files.SessionTemps(p.DataDir)+"/**"), "permissions", "allow"),
		jsonedit.Append(claudeRule("Read", files.SessionTemps(p.DataDir)+"/**"), "permissions", "allow"),
		jsonedit.Append(claudeRule("Read", p.DataDir+"/**"), "permissions", "deny"),
	}
	if own := ownPrefix(p, layers); own != "" {
		local = append(local, jsonedit.Set(own, "env", route.OwnPrefixVariable))
	}
	if slices.ContainsFunc(layers, restrictsBash) { // Those rules do not see what the exec tool runs.
		local = append(local, jsonedit.Append(tools+"__exec", "permissions", "ask"))
	}
	guarded := entry.Guarded(p.Homes)
	for _, path := range guarded.Paths {
		local = append(local, jsonedit.Append(claudeRule("Edit", path), "permissions", "deny"))
	}
	for _, path := range guarded.Anywhere {
		local = append(local, jsonedit.Append(claudeRule("Edit", "/**/"+path), "permissions", "deny"))
	}

	// The project's own .mcp.json is for committing, so the server goes where `claude mcp add` puts it.
	keys := []string{"projects", cmp.Or(route.FindRepository(entry.Root).Top, entry.Root), "mcpServers", serverName}
	state := inJSON(p.Homes.ClaudeState, "the MCP server, for this project",
		jsonedit.Default(server{Type: "stdio", Command: entry.Launcher(), Args: []string{route.MCPFlag}}, keys...),
		jsonedit.Default(true, append(keys, "alwaysLoad")...))
	state.Mode = 0o600
	return []edits.Change{inJSON(claudeLocal(entry.Root), "the routing of Claude Code's shell", local...), state}
}

// claudeRule returns a permission rule for an absolute path, and all below it. Stars are left as patterns.
func claudeRule(tool, path string) string {
	return tool + "(/" + strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(path) + ")"
}

func restrictsBash(l layer[claudeSettings]) bool {
	rules := slices.Concat(l.settings.Permissions.Deny, l.settings.Permissions.Ask)
	return slices.ContainsFunc(rules, func(rule string) bool { return rule == "Bash" || strings.HasPrefix(rule, "Bash(") })
}

// ownPrefix returns the shell prefix that the person would have without runclerk.
func ownPrefix(p Project, layers []layer[claudeSettings]) (own string) {
	prefixes := []string{p.Getenv(route.PrefixVariable)}
	for _, l := range layers {
		prefixes = append(prefixes, l.settings.Env[route.OwnPrefixVariable], l.settings.Env[route.PrefixVariable])
	}
	for _, prefix := range prefixes {
		if prefix != "" && !route.IsLauncher(prefix) {
			own = prefix
		}
	}
	return own
}

func claudeObstacles(_ context.Context, p Project, entry route.Entry) (obstacles []string) {
	layers := claudeLayers(p)
	for _, l := range slices.Backward(layers) {
		prefix, set := l.settings.Env[route.PrefixVariable]
		if set && prefix != entry.Launcher() {
			obstacles = append(obstacles, l.path+" sets another "+route.PrefixVariable+": have that taken out")
		}
		if set {
			break
		}
	}
	if path, on := lastSet(layers, func(s claudeSettings) *bool { return s.Sandbox.Enabled }); on {
		obstacles = append(obstacles, path+" turns on Claude Code's own sandbox, in which runclerk cannot be reached: set sandbox.enabled to false in "+claudeLocal(entry.Root))
	}
	return obstacles
}
