package machine

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/runclerk/runclerk/workers/files"
)

const (
	// inUse ends the name of a file beside the temp folder of a live session. A folder without one
	// may hold what a client has written ahead of its session's first command.
	inUse = ".live"
	// unclaimedLifetime is how long a temp folder waits for that first command.
	unclaimedLifetime = 7 * 24 * time.Hour
)

// claimTemp creates a session's temp folder, and marks it for removal after a crash.
func claimTemp(folder string) error {
	if err := files.MakeSessionTemp(folder); err != nil {
		return err
	}
	return os.WriteFile(folder+inUse, nil, 0o600)
}

func releaseTemp(folder string) {
	if err := files.RemoveAll(folder); err != nil {
		slog.Warn("a session's temp folder is left until the next start", "error", err)
		return
	}
	_ = os.Remove(folder + inUse) // If it stays, the next start removes it.
}

// sweepTemps removes the temp folders that sessions have left. It must be called only while there is no session.
func (m *Machine) sweepTemps() {
	if m.Config.RemoteOnly { // The folders are those of a daemon with the same data directory.
		return
	}
	parent := files.SessionTemps(m.Config.DataDir)
	if !files.IsDir(parent) || files.MakePrivate(parent) != nil {
		return
	}
	entries, _ := os.ReadDir(parent) // What cannot be listed is left.
	for _, entry := range entries {
		folder, claimed := strings.CutSuffix(filepath.Join(parent, entry.Name()), inUse)
		info, err := entry.Info()
		if claimed || err == nil && time.Since(info.ModTime()) > unclaimedLifetime {
			releaseTemp(folder)
		}
	}
	_ = os.Remove(parent) // It stays unless it is empty.
}
