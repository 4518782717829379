package protected

// patterns is the list itself, in lower case. Each may have one star, and matches the last elements
// of a path, so it also counts in a subfolder, which can be opened as a project of its own.
var patterns = []string{
	// Git, and the managers whose installed hooks read their commands from the project.
	".git", ".githooks", ".husky", ".huskyrc", ".huskyrc.*", ".vite-hooks",
	".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml",
	"lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json", "lefthook.jsonc", "lefthook-local.*",
	".lefthook", ".lefthook.*", ".lefthook-local", ".lefthook-local.*", ".config/lefthook.*", ".config/lefthook-local.*",
	".overcommit.yml", ".git-hooks", "hk.pkl", "hk.local.pkl", "captainhook.json",
	".jj", ".hg", ".sl",

	// Agent clients: their hooks, MCP servers, permissions, commands and skills.
	".claude", ".mcp.json", ".codex", ".agents", ".gemini", ".qwen", ".cursor", ".windsurf",
	".github/hooks", ".github/copilot", ".github/mcp.json",
	".opencode", "opencode.json", "opencode.jsonc", ".aider.conf.yml", ".amazonq", ".kiro",
	".roo", ".kilocode", ".clinerules", ".continue", ".junie", ".crush.json", "crush.json",

	// Editors: tasks that run when a folder opens, and the paths of the programs that they start.
	".vscode", "*.code-workspace", ".idea", ".run", ".fleet", ".zed", ".helix",
	".exrc", ".nvim.lua", ".nvimrc", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el", "*.sublime-project",
	".devcontainer", ".devcontainer.json",

	// Shells, on entering a folder.
	".envrc", ".envrc.local", ".direnv/*.rc",
}

// packageFolders hold other people's packages, which often ship their authors' settings.
// Nobody opens those as a project, so the patterns do not count below these folders.
var packageFolders = []string{"node_modules", "site-packages", ".pnpm-store", ".venv", "bower_components"}

// VendorRecords returns the files by which go, composer and cargo mark a vendor folder, or one
// folder in it, as theirs to rewrite.
func VendorRecords(vendor, dependency string) []string {
	return []string{vendor + "/modules.txt", vendor + "/composer/installed.json", vendor + "/" + dependency + "/.cargo-checksum.json"}
}
