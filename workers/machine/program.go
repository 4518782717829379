package machine

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// callProgram runs a command task.
func callProgram(ctx context.Context, x *execution) error {
	_, err := x.run(ctx, x.config.Direct(x.request.Argv))
	return err
}

// findProgram returns a command task's argv with the path at which the sandbox has its program.
// Any other execution's has that already.
func (st *stage) findProgram(argv []string, req *events.Requested) ([]string, error) {
	if req.Runner != wire.CommandRunner {
		return argv, nil
	}
	if mode, found := st.mode(st.dir); !found || mode.IsRegular() {
		return nil, wire.Errorf(wire.InvalidConfig, "the project has no folder %q for the task to start in: make it, or correct dir in %s", req.Cwd, wire.PolicyFile)
	}
	name := argv[0]
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, folder := range filepath.SplitList(st.env["PATH"]) {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = filepath.Join(st.dir, path)
		}
		if mode, found := st.mode(path); found && !mode.IsDir() && mode&0o111 != 0 {
			return slices.Concat([]string{path}, argv[1:]), nil
		}
	}
	return nil, missingProgram(name)
}

func missingProgram(name string) error {
	switch {
	case strings.ContainsAny(name, " \t\n"):
		return wire.Errorf(wire.RunnerMissing, `there is no program %q: no shell reads run in %s, so give each word by itself, as in ["make", "test"]`, name, wire.PolicyFile)
	case strings.Contains(name, "/"):
		return wire.Errorf(wire.RunnerMissing, "the sandbox has no executable file %s: make it executable, grant read if it is outside the project, or correct run in %s", name, wire.PolicyFile)
	}
	return wire.Errorf(wire.RunnerMissing, "%s is not on the task's PATH: install it, or write ./%[1]s under run in %s if it is a file of the project", name, wire.PolicyFile)
}

// mode returns the mode of what a process would find at a path. It follows no final symlink, whose
// target may mean something else in the sandbox.
func (st *stage) mode(path string) (mode fs.FileMode, found bool) {
	var deepest sandbox.Mount
	for _, m := range st.view.Mounts {
		if files.Within(m.Path, path) && len(m.Path) >= len(deepest.Path) {
			deepest = m
		}
	}
	backend := sandbox.BackendOf(st.view.Level)
	switch {
	case backend.RemapsPaths && deepest.Path != "":
		path = filepath.Join(cmp.Or(deepest.Source, deepest.Path), strings.TrimPrefix(path, deepest.Path))
	case backend.RemapsPaths && !st.showsHost(path):
		return 0, false
	}
	info, err := os.Lstat(path)
	if err != nil {
		return 0, false
	}
	return info.Mode(), true
}
