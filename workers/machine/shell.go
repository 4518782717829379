package machine

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// shellGrace lets a process substitution print what it has left, as in `exec > >(tee log)`: bash does not wait for one.
// A command that leaves a server running returns this much later.
const shellGrace = 250 * time.Millisecond

func runExec(ctx context.Context, x *execution) error {
	return x.workspace.limitDisk(ctx, x, callShell)
}

func callShell(ctx context.Context, x *execution) error {
	if err := x.checkStartFolder(); err != nil {
		return err
	}
	call, err := x.shellCall()
	if err == nil {
		_, err = x.run(ctx, call)
	}
	return err
}

func (x *execution) shellCall() (runner.Call, error) {
	if x.inputs.Shell != nil {
		return x.clientShellCall(*x.inputs.Shell)
	}
	shell, err := x.project.findShell()
	// The last word is $0, which begins each of the shell's messages.
	return x.config.Shell([]string{shell, "-c", "--", string(x.inputs.Command), filepath.Base(shell)}), err
}

// findShell returns a preferred shell if one is on PATH, or else bash, since that is what agents write for, or else sh.
func (p *project) findShell(preferred ...string) (string, error) {
	for _, name := range append(preferred, "bash", "sh") {
		for _, folder := range filepath.SplitList(p.toolchains().Env["PATH"]) {
			if shell, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(shell) {
				return shell, nil
			}
		}
	}
	return "", wire.Errorf(wire.RunnerMissing, "neither bash nor sh is on PATH, so no shell command can run: install bash")
}

// startFolder returns where a process starts, given where it sees the project's root.
func (x *execution) startFolder(root string) string {
	if filepath.IsAbs(x.request.Cwd) {
		return x.request.Cwd
	}
	return filepath.Join(root, x.request.Cwd)
}

// checkStartFolder fails if there is no folder for a command to start in.
func (x *execution) checkStartFolder() error {
	cwd := x.request.Cwd
	if cwd == "" || filepath.IsAbs(cwd) && x.setting.backend().RemapsPaths { // Only the sandbox knows its own /tmp.
		return nil
	}
	info, err := os.Stat(x.startFolder(x.project.place.Root))
	switch {
	case err == nil && info.IsDir():
		return nil
	case x.request.Remote():
		return wire.Errorf(wire.NotFound, "the worker has no folder %s, so nothing was run: only folders with files that git does not ignore are sent", cwd)
	}
	return wire.Errorf(wire.NotFound, "there is no folder %s, so nothing was run: start in one that exists", x.startFolder(x.request.Dir))
}
