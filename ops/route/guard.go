package route

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/workers/files"
)

// Homes are the folders in which a user and their clients keep settings.
type Homes struct {
	User, Claude, Codex, Gemini string
	ClaudeState                 string // the file with Claude Code's MCP servers
}

// FindHomes returns them as the clients find them.
func FindHomes(getenv func(string) string) Homes {
	user := getenv("HOME")
	homes := Homes{user, filepath.Join(user, ".claude"), filepath.Join(user, ".codex"), filepath.Join(user, ".gemini"), filepath.Join(user, ".claude.json")}
	if dir := getenv("CLAUDE_CONFIG_DIR"); filepath.IsAbs(dir) {
		homes.Claude, homes.ClaudeState = dir, filepath.Join(dir, ".claude.json")
	}
	if dir := getenv("CODEX_HOME"); filepath.IsAbs(dir) {
		homes.Codex = dir
	}
	if dir := getenv("GEMINI_CLI_HOME"); filepath.IsAbs(dir) {
		homes.Gemini = filepath.Join(dir, ".gemini")
	}
	return homes
}

// Guarded are the files and folders by which an edit could unroute an agent, or run a program outside the sandbox.
type Guarded struct {
	Paths    []string // absolute
	Anywhere []string // relative to any folder
}

// Guarded returns what a client's edit tools must leave alone. The sandbox does the same for its shell.
func (e Entry) Guarded(homes Homes) Guarded {
	g := Guarded{
		Paths:    []string{e.DataDir, e.Executable, homes.ClaudeState},
		Anywhere: []string{".mcp.json", ".git", ".cursor/mcp.json", ".cursor/hooks.json", ".vscode/mcp.json"},
	}
	// A client starts a login shell, and git, outside the sandbox. Both run what these files tell them to.
	const startupFiles = ".profile .bash_profile .bash_login .bash_logout .bashrc .bash_aliases " +
		".zshenv .zprofile .zshrc .zlogin .zlogout .gitconfig .config/git/config"
	for name := range strings.FieldsSeq(startupFiles) {
		g.Paths = append(g.Paths, filepath.Join(homes.User, name))
	}
	for _, client := range []struct{ folder, home, names string }{
		{".claude", homes.Claude, "settings.json settings.local.json hooks agents skills commands plugins shell-snapshots"},
		{".codex", homes.Codex, "config.toml hooks.json rules shell_snapshots .env"},
		{".gemini", homes.Gemini, "settings.json trustedFolders.json policies extensions .env"},
	} {
		for name := range strings.FieldsSeq(client.names) {
			g.Anywhere = append(g.Anywhere, client.folder+"/"+name)
			if filepath.Base(client.home) != client.folder {
				g.Paths = append(g.Paths, filepath.Join(client.home, name))
			}
		}
	}
	return g
}

// holds reports whether an absolute path is guarded, by its own name or by where it leads.
func (g Guarded) holds(path string, homes Homes) bool {
	resolve := func(path string) string { return files.Resolve(path, func(_, _ string) {}, func(string) {}) }
	for _, name := range []string{filepath.Clean(path), resolve(filepath.Clean(path)), resolve(path)} {
		for _, guarded := range g.Paths {
			if files.Within(guarded, name) || files.Within(files.Real(guarded), name) {
				return true
			}
		}
		for _, guarded := range g.Anywhere {
			// The user's own settings are often links into a repository of dotfiles.
			if strings.Contains(name+"/", "/"+guarded+"/") || files.Within(files.Real(filepath.Join(homes.User, guarded)), name) {
				return true
			}
		}
	}
	return false
}

// checkEdits refuses an edit to any of the paths, which are absolute or relative to dir, if it is guarded.
func (e Entry) checkEdits(homes Homes, dir string, paths ...string) error {
	guarded := e.Guarded(homes)
	for _, path := range paths {
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(homes.User, rest)
		} else if !filepath.IsAbs(path) {
			path = dir + "/" + path // Cleaning it would hide where a .. after a symlink leads.
		}
		if guarded.holds(path, homes) {
			return fmt.Errorf("%s decides what runs outside the sandbox, so nothing was edited: ask the user to change it", path)
		}
	}
	return nil
}
