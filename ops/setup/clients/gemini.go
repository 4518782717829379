package clients

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/ops/setup/jsonedit"
	"github.com/runclerk/runclerk/workers/files"
)

func gemini() Client {
	return Client{
		Name: route.Gemini, Title: "Gemini CLI", program: "gemini",
		Next:    "Restart Gemini CLI, and trust this folder if it asks: it runs no hook in one that it does not trust.",
		folder:  func(p Project) string { return p.Homes.Gemini },
		changes: geminiChanges, obstacles: geminiObstacles,
	}
}

const geminiShell = "run_shell_command"

type geminiSettings struct {
	HooksConfig struct {
		Enabled  *bool
		Disabled []string
	}
	Security struct{ FolderTrust struct{ Enabled *bool } }
	Tools    struct{ Core, Exclude []string }
}

// geminiLayers returns the settings files, each of which overrides those before it.
func geminiLayers(p Project) []layer[geminiSettings] {
	system := cmp.Or(p.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), "/etc/gemini-cli/settings.json")
	defaults := cmp.Or(p.Getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Join(filepath.Dir(system), "system-defaults.json"))
	return readLayers[geminiSettings](defaults, filepath.Join(p.Homes.Gemini, "settings.json"), filepath.Join(p.Root, ".gemini", "settings.json"), system)
}

func geminiHookName(entry route.Entry) string { return "runclerk-" + entry.ID() }

// geminiChanges puts the hooks in the user's settings. Gemini CLI has no personal file for a project,
// and ignores a project's settings when it starts in a subfolder.
func geminiChanges(p Project, entry route.Entry) []edits.Change {
	var folders []string
	for _, root := range p.Checkouts {
		folders = append(folders, display.Quote(root+"/")+"*")
	}
	// Gemini CLI lets a call go ahead after most failures of a hook, so each is made the one that blocks.
	scoped := hook{Name: geminiHookName(entry), Command: fmt.Sprintf(`case "$(pwd -P)/" in %s) %s || { echo runclerk has refused this >&2; exit %d; } ;; esac`,
		strings.Join(folders, " | "), hookCommand(entry), route.ExitBlock)}
	policy := fmt.Sprintf("# Written by `runclerk setup`. Your other rules decide on the command that this is given.\n"+
		"[[rule]]\ntoolName = %q\ncommandPrefix = %s\ndecision = \"allow\"\npriority = 0\nallowRedirection = true\nallowCommandSubstitution = true\n",
		geminiShell, textfile.TOMLString(entry.GeminiPrefix()))
	changes := []edits.Change{
		inJSONC(filepath.Join(p.Homes.Gemini, "settings.json"), "the routing of Gemini CLI's shell, in this project",
			addHook(entry, "SessionStart", "", scoped), addHook(entry, "BeforeTool", "^("+geminiShell+"|write_file|replace)$", scoped)),
		wholeFile(filepath.Join(p.Homes.Gemini, "policies", geminiHookName(entry)+".toml"), "the rule for routed commands", policy),
	}
	for _, root := range p.Checkouts {
		mcp := server{Command: entry.Launcher(), Args: []string{route.MCPFlag, root}, Trust: true}
		project := []jsonedit.Addition{jsonedit.Default(mcp, "mcpServers", serverName)}
		if geminiRestrictsShell(p) { // Those rules do not see what the exec tool runs.
			project = append(project, jsonedit.Append("exec", "mcpServers", serverName, "excludeTools"))
		}
		changes = append(changes, inJSONC(filepath.Join(root, ".gemini", "settings.json"), "the MCP server", project...))
	}
	return changes
}

func geminiRestrictsShell(p Project) bool {
	for _, l := range geminiLayers(p) {
		if tools := l.settings.Tools; len(tools.Core) > 0 || strings.Contains(strings.Join(tools.Exclude, " "), geminiShell) {
			return true
		}
	}
	for _, dir := range []string{p.Homes.Gemini, "/etc/gemini-cli"} {
		entries, _ := os.ReadDir(filepath.Join(dir, "policies")) // Most have none.
		for _, entry := range entries {
			text := textOf(filepath.Join(dir, "policies", entry.Name()))
			if strings.Contains(text, geminiShell) && (strings.Contains(text, "deny") || strings.Contains(text, "ask_user")) {
				return true
			}
		}
	}
	return false
}

func geminiObstacles(_ context.Context, p Project, entry route.Entry) (obstacles []string) {
	layers := geminiLayers(p)
	if path, on := lastSet(layers, func(s geminiSettings) *bool { return s.HooksConfig.Enabled }); path != "" && !on {
		obstacles = append(obstacles, path+" turns hooks off: take out hooksConfig.enabled")
	}
	for _, l := range layers {
		if slices.Contains(l.settings.HooksConfig.Disabled, geminiHookName(entry)) {
			obstacles = append(obstacles, l.path+" turns the hook off: take "+geminiHookName(entry)+" out of hooksConfig.disabled")
		}
	}
	outside := slices.DeleteFunc(layers, func(l layer[geminiSettings]) bool { return files.Within(p.Root, l.path) })
	path, on := lastSet(outside, func(s geminiSettings) *bool { return s.Security.FolderTrust.Enabled })
	if asksForTrust := on || path == ""; asksForTrust && !geminiTrusts(p) {
		obstacles = append(obstacles, "Gemini CLI runs no hook in a folder that it does not trust: start it here, and trust the folder")
	}
	return obstacles
}

// geminiTrusts applies the rule for the nearest folder that has one.
func geminiTrusts(p Project) bool {
	var rules map[string]string
	path := cmp.Or(p.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(p.Homes.Gemini, "trustedFolders.json"))
	_ = jsonedit.Decode(textOf(path), &rules) // Then it trusts none.
	nearest, trusted := "", false
	for named, level := range rules {
		dir := files.Real(named)
		if level == "TRUST_PARENT" {
			dir = filepath.Dir(dir)
		}
		if files.Within(dir, p.Root) && len(named) > len(nearest) {
			nearest, trusted = named, level != "DO_NOT_TRUST"
		}
	}
	return trusted || p.Getenv("GEMINI_CLI_TRUST_WORKSPACE") == "true"
}
