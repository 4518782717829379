package clients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/runclerk/runclerk/ops/route"
)

// A codexHook is a hook as Codex lists it.
type codexHook struct {
	EventName, Command, TrustStatus string
	Enabled                         bool
}

// codexObstacles asks Codex itself, since it alone knows all its settings and how it hashes a hook.
func codexObstacles(ctx context.Context, p Project, entry route.Entry) []string {
	hooks, err := listCodexHooks(ctx, p.Root)
	if err != nil {
		return []string{fmt.Sprintf("Codex cannot be asked whether it trusts the hook (%v): put `codex` on PATH, or look in its /hooks", err)}
	}
	for _, h := range hooks {
		switch {
		case h.EventName != "preToolUse" || h.Command != hookCommand(entry):
		case !h.Enabled:
			return []string{"the hook is turned off: turn it on in Codex's /hooks"}
		case h.TrustStatus != "trusted":
			return []string{"Codex skips the hook until you trust it: start Codex here, and accept it in /hooks"}
		default:
			return nil
		}
	}
	return []string{"Codex does not load this project's hooks: start it here and trust the folder, and see that features.hooks is not false"}
}

func listCodexHooks(ctx context.Context, dir string) ([]codexHook, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "codex", "app-server")
	cmd.Dir = dir
	requests, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	defer cmd.Wait() //nolint:errcheck // It has answered by then, or that is the error.
	defer requests.Close()
	defer context.AfterFunc(ctx, func() { replies.Close() })()

	const listID = 2
	quoted, _ := json.Marshal(dir) // A string always encodes.
	fmt.Fprintf(requests, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"runclerk","version":"1"}}}
{"method":"initialized"}
{"id":%d,"method":"hooks/list","params":{"cwds":[%s]}}
`, listID, quoted)
	for decoder := json.NewDecoder(replies); ; {
		var reply struct {
			ID     int
			Error  struct{ Message string }
			Result struct{ Data []struct{ Hooks []codexHook } }
		}
		switch err := decoder.Decode(&reply); {
		case err != nil:
			return nil, fmt.Errorf("`codex app-server` gave no answer: %w", err)
		case reply.ID != listID:
		case len(reply.Result.Data) == 0:
			return nil, errors.New(reply.Error.Message)
		default:
			return reply.Result.Data[0].Hooks, nil
		}
	}
}
