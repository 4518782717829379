package machine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
)

func (p *project) gitProgram() (string, error) {
	for _, folder := range filepath.SplitList(p.toolchains().Env["PATH"]) {
		git, err := exec.LookPath(filepath.Join(folder, "git"))
		if err == nil && filepath.IsAbs(git) && !toolchain.InProject(git, p.Root) {
			return git, nil
		}
	}
	return "", wire.Errorf(wire.RunnerMissing, "git is not on PATH, and is needed to tell which files belong to %s: install it", p.Root)
}

// gitIn returns a way to run git in the sandbox: a repository's config can name programs to run.
func (p *project) gitIn(base string, mounts ...sandbox.Mount) tree.Git {
	return func(ctx context.Context, dir string, args ...string) ([]byte, error) {
		git, err := p.gitProgram()
		if err != nil {
			return nil, err
		}
		argv := append([]string{git, "-C", filepath.Join(base, dir), "-c", "core.fsmonitor=false"}, args...)
		// Tasks write the private home, so no setting is taken from there.
		return p.ask(ctx, runner.Call{Argv: argv, Mounts: mounts, Env: wire.Env{"GIT_CONFIG_GLOBAL": os.DevNull, "XDG_CONFIG_HOME": os.DevNull}})
	}
}

// lendIdentity puts the caller's git name and address in a private home, since git makes no commit
// without them. The rest of their config may hold credentials. If this fails, git says what it lacks.
func (p *project) lendIdentity(ctx context.Context, home string) {
	git, err := p.gitProgram()
	if err != nil || p.Written.Holds(git) {
		return
	}
	// This reads the caller's own file. The folder only decides which of its includes apply.
	cmd := exec.CommandContext(ctx, git, "config", "--global", "--includes", "-z", "--get-regexp", `^user\.(name|email)$`)
	cmd.Dir, cmd.Env = p.Root, p.env.List()
	out, err := cmd.Output()
	if err != nil {
		return
	}
	config := bytes.NewBufferString("[user]\n")
	for entry := range strings.SplitSeq(strings.TrimSuffix(string(out), "\x00"), "\x00") {
		key, value, _ := strings.Cut(strings.TrimPrefix(entry, "user."), "\n")
		fmt.Fprintf(config, "%s = \"%s\"\n", key, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ").Replace(value))
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return
	}
	defer root.Close()
	// git reads this file before ~/.gitconfig, which stays the tasks' own.
	const name = ".config/git/config"
	fresh := events.File{Path: name + "." + events.NewID()}
	if tree.Create(root, fresh, config) != nil || root.Rename(fresh.Path, name) != nil {
		_ = root.Remove(fresh.Path)
	}
}
