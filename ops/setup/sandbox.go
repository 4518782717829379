package setup

import (
	"context"
	"fmt"
	"runtime"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// CheckSandbox runs a trial task at a level, and returns why that cannot be done on this machine.
func CheckSandbox(ctx context.Context, level events.Level) error {
	pool := sandbox.NewHelperPool(0)
	defer pool.Close()
	return pool.Check(ctx, level)
}

// SandboxFix says how to get a sandbox on a machine where the configured level cannot start.
func SandboxFix(ctx context.Context, dir datadir.Dir, executable string) (fix string, landlockWorks bool) {
	setLevel := func(level events.Level) string {
		return fmt.Sprintf("put sandbox = %q in %s and run `runclerk stop`", level, dir.Path(datadir.Config))
	}
	if runtime.GOOS != "linux" {
		return "To run tasks on this machine with no sandbox at all, " + setLevel(events.SandboxOff) + ".", false
	}
	fix = "To get the full sandbox where AppArmor blocks user namespaces (Ubuntu 24.04 and later), save this as\n" +
		"/etc/apparmor.d/runclerk, then run `sudo apparmor_parser -r /etc/apparmor.d/runclerk` and `runclerk stop`:\n\n" +
		sandbox.AppArmorProfile(executable)
	landlockWorks = CheckSandbox(ctx, events.SandboxLandlock) == nil
	if landlockWorks {
		fix += "\nThe weaker landlock level works here as it is. It keeps tasks from your home, other folders and the\n" +
			"network, but cannot protect .git or the justfile. To choose it, " + setLevel(events.SandboxLandlock) + "."
	}
	return fix, landlockWorks
}

var sandboxKey = lazy.Regexp(`(?m)^[ \t]*sandbox[ \t]*=.*\n?`)

// ChooseLandlock sets the weaker level in a data directory's config.toml. A daemon reads that when it starts.
func ChooseLandlock(dir datadir.Dir) error {
	return editText(dir.Path(datadir.Config), 0o600, func(text string) (string, error) {
		return `sandbox = "landlock"` + "\n" + sandboxKey().ReplaceAllString(text, ""), nil
	})
}
