package clients

import (
	"path/filepath"

	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/ops/setup/jsonedit"
)

func cursor() Client {
	return editor(route.Cursor, "Cursor", "cursor", ".cursor", "mcpServers")
}

func vscode() Client {
	return editor(route.VSCode, "VS Code", "code", ".vscode", "servers")
}

// editor returns a client that gets only the MCP server, under a key of mcp.json in its folder of the project.
func editor(name route.Client, title, program, folder, key string) Client {
	return Client{
		Name: name, Title: title, program: program,
		Next:   "In " + title + ", start the MCP server runclerk when it asks. Its own terminal is not routed.",
		folder: func(p Project) string { return filepath.Join(p.Homes.User, folder) },
		changes: func(p Project, entry route.Entry) (changes []edits.Change) {
			for _, root := range p.Checkouts {
				mcp := server{Type: "stdio", Command: entry.Launcher(), Args: []string{route.MCPFlag, root}}
				changes = append(changes, inJSONC(filepath.Join(root, folder, "mcp.json"), "the MCP server", jsonedit.Default(mcp, key, serverName)))
			}
			return changes
		},
	}
}
