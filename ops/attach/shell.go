package attach

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
)

// Shell runs a shell command, and returns its exit code. exec.Cwd is the caller's folder, as an absolute path.
// Where exec has no source, the project is that of this folder.
func (c Caller) Shell(ctx context.Context, exec wire.Exec) int {
	if exec.Source.Dir == "" {
		exec.Source = c.Client.Source(exec.Cwd)
	}
	return c.Work(ctx, false, func() (wire.View, error) { return c.Client.Exec(ctx, exec) })
}

// Detach starts a shell command that outlives the caller and has no stdin, and prints its execution's id.
func (c Caller) Detach(ctx context.Context, exec wire.Exec) int {
	return c.Work(ctx, true, func() (wire.View, error) { return c.Client.Exec(ctx, exec) })
}
