package machine

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/runclerk/runclerk/events/wire"
)

func runExec(ctx context.Context, x *execution) error {
	return x.workspace.limitDisk(ctx, x, callShell)
}

func callShell(ctx context.Context, x *execution) error {
	shell, err := x.project.findShell()
	if err == nil {
		_, err = x.run(ctx, x.config.Shell([]string{shell, "-c", string(x.inputs.Command)}))
	}
	return err
}

// findShell returns the first bash on PATH, since that is what agents write for, or else sh.
func (p *project) findShell() (string, error) {
	for _, name := range []string{"bash", "sh"} {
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
