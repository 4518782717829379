package backup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/orchestrator/client"
)

// WriteFile is [Write] to a new file, which is private and appears only once it is whole.
func WriteFile(ctx context.Context, c *client.Client, path string, progress client.Progress) (uint64, error) {
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists, and a backup never overwrites: choose another name", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return 0, err
	}
	defer file.Cleanup() //nolint:errcheck // It does nothing after a success, and a failure has its own error.
	count, err := Write(ctx, c, file, progress)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return 0, fmt.Errorf("no backup was made: %w", err)
	}
	return count, nil
}
