package mise

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// Commands returns mise's commands with their effects. It reads none of the project's config, so
// it needs no trust. mise is asked once for each build of it.
func Commands(ctx context.Context, host runner.Host, cfg *runner.Config, includeHidden bool) (wire.MiseCommands, error) {
	all, err := allCommands(ctx, host, cfg)
	if err != nil || includeHidden {
		return all, err
	}
	// A hidden command hides those below it, which follow it in the list.
	var hidden []string
	all.Commands = slices.DeleteFunc(all.Commands, func(c wire.MiseCommand) bool {
		if c.Hidden {
			hidden = append(hidden, c.Command+" ")
		}
		return slices.ContainsFunc(hidden, func(prefix string) bool { return strings.HasPrefix(c.Command+" ", prefix) })
	})
	return all, nil
}

func allCommands(ctx context.Context, host runner.Host, cfg *runner.Config) (all wire.MiseCommands, err error) {
	a, err := newAsker(host, cfg, true)
	if err != nil {
		return all, err
	}
	program, err := os.Stat(a.call.Argv[0])
	if err != nil {
		return all, err
	}
	build := sha256.Sum256(fmt.Append(nil, a.call.Argv[0], program.Size(), program.ModTime().UnixNano()))
	cache := filepath.Join(host.Scratch, fmt.Sprintf("mise-commands-%x.json", build[:8]))
	// A file that is half written does not parse, and one that cannot be written costs only time.
	if text, err := os.ReadFile(cache); err == nil && json.Unmarshal(text, &all) == nil {
		return all, nil
	}
	a.call.Env["MISE_NO_CONFIG"] = "1"
	if err := a.request(ctx, &all, "tools/call", `{"name":"list_commands","arguments":{"include_hidden":true}}`); err != nil {
		return all, err
	}
	text, err := json.Marshal(all)
	_ = os.WriteFile(cache, text, 0o600)
	return all, err
}
