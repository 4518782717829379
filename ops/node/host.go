// Package node assembles runclerk's long-running processes, and stops their parts in the right
// order: the per-user [Daemon], a team's [Server] and a remote [Worker]. It is the only package
// that runs both the orchestrator and the workers. It reads no flags, handles no signals, and
// decides nothing about what may run.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/secret"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A Host is what each kind of process starts from: this program, and its data directory.
type Host struct {
	Dir        datadir.Dir // exists, and has no symlink in its path
	Config     Config
	Build      wire.Build
	Executable string
}

func (h Host) machineConfig() machine.Config {
	return machine.Config{
		Level:   h.Config.Sandbox,
		DataDir: string(h.Dir),
		Scratch: h.Dir.Path(datadir.Scratch),
		Written: &workspace.Written{Dir: h.Dir.Path(datadir.Written)},
		Caches:  workspace.Caches(h.Dir.Path(datadir.Caches)),
		Secrets: secret.Store(h.Dir.Path(datadir.Secrets)),

		SessionTimeout: h.Config.SessionTimeout.Duration,
	}
}

// Shared is what a machine shares with the tasks of a team's projects.
type Shared struct {
	// Lookup reads this process's environment. The tasks run with that, and not with their sender's.
	Lookup func(name string) (string, bool)
	// Allow names the kinds of grant that projects may have on this machine.
	Allow []string
}

// teamMachineConfig is machineConfig for a machine that runs other people's snapshots.
func (h Host) teamMachineConfig(shared Shared) (machine.Config, error) {
	config := h.machineConfig()
	config.Env = wire.Forwarded(shared.Lookup)
	for _, name := range []string{"TASK_MCP_MODE", "TASK_MCP_JUSTFILE", "TASK_MCP_ALLOWED_DIRS"} {
		delete(config.Env, name)
	}
	for _, kind := range shared.Allow {
		if err := config.Ceiling.Allow(kind); err != nil {
			return config, err
		}
	}
	return config, nil
}

// checkSandbox keeps a worker whose sandbox cannot start from taking work that it would only fail.
func (h Host) checkSandbox(ctx context.Context) error {
	if err := setup.CheckSandbox(ctx, h.Config.Sandbox); err != nil {
		fix, _ := setup.SandboxFix(ctx, h.Dir, h.Executable)
		return fmt.Errorf("%w\n\n%s", err, fix)
	}
	return nil
}

func (h Host) newHelperPool() *sandbox.HelperPool { return sandbox.NewHelperPool(h.Config.Slots + 4) }

// The heap sizes at which the collector starts to work harder. JetStream's caches give way to them.
const (
	daemonMemory = 80 << 20
	teamMemory   = 230 << 20
	// ScanMemory is for a command that goes through a whole log.
	ScanMemory = 256 << 20
)

// LimitMemory trades memory for fewer collections, up to a limit.
func LimitMemory(bytes int64) {
	debug.SetGCPercent(400)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// lockDir takes the data directory for this process alone.
func lockDir(ctx context.Context, dir datadir.Dir, wait time.Duration) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+100*time.Millisecond)
	defer cancel()
	lock := flock.New(dir.Path(datadir.Lock))
	_, err := lock.TryLockContext(ctx, 2*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another runclerk is using %s: stop that, or set another RUNCLERK_HOME", dir)
	} else if err != nil {
		return nil, err
	}
	return lock, nil
}

// owner returns the name of the user, from the system and not from the environment.
func owner() string {
	uid := strconv.Itoa(os.Getuid())
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return "uid " + uid
}

// Hostname returns the name that a worker on this machine has by default.
func Hostname() string {
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}
