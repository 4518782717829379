package route

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
)

const (
	sessionVariable       = "RUNCLERK_SESSION"
	claudeSessionVariable = "CLAUDE_CODE_SESSION_ID"
	claudeProcessVariable = "CLAUDE_PID"
)

// A client starts its MCP servers once, and may begin many conversations afterwards. So the hook
// notes which one a client's process is in, and the MCP server of that process looks there.
type conversation struct {
	Client wire.Holder `json:"client"`
	ID     string      `json:"id"`
}

func conversationsIn(dataDir string) string { return filepath.Join(dataDir, Folder, "conversations") }

func noteConversation(dataDir string, client wire.Holder, id string) error {
	dir := conversationsIn(dataDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(dir) // This only tidies up.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && holder.Of(pid).PID == 0 {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	data, _ := json.Marshal(conversation{client, id}) // Its fields always encode.
	return renameio.WriteFile(filepath.Join(dir, strconv.Itoa(client.PID)), data, 0o600)
}

// notedConversation returns the id of the conversation that a routed client's process began last, or "".
func notedConversation(dataDir string, client wire.Holder) string {
	var noted conversation
	data, err := os.ReadFile(filepath.Join(conversationsIn(dataDir), strconv.Itoa(client.PID)))
	if err != nil || json.Unmarshal(data, &noted) != nil || noted.Client != client {
		return ""
	}
	return noted.ID
}

// ServerSession returns a function that names the session of an MCP server which is this process,
// or returns "" if its client tells none. It is given the conversation that a call names, if any.
func ServerSession(dataDir string) func(told string) string {
	client := sync.OnceValue(func() wire.Holder { return holder.Of(aboveShells(os.Getppid())) })
	return func(told string) string {
		return cmp.Or(os.Getenv(sessionVariable), told, notedConversation(dataDir, client()), os.Getenv(claudeSessionVariable))
	}
}

// CommandSession returns the session of a CLI command, which the shell of a client that is not routed may have started.
// The holder is that client, if there is one.
func CommandSession() (session string, client wire.Holder) {
	switch named, claudes, codexs := os.Getenv(sessionVariable), os.Getenv(claudeSessionVariable), os.Getenv("CODEX_SESSION_ID"); {
	case named != "":
		return named, client
	case claudes != "":
		pid, _ := strconv.Atoi(os.Getenv(claudeProcessVariable)) // With no holder, the session ends when it is idle.
		return claudes, holder.Of(pid)
	default:
		return codexs, client
	}
}
