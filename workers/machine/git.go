package machine

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/gitconfig"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
	"github.com/runclerk/runclerk/workers/workspace"
)

// watchGit sets up what the project remembers of git's answers.
func (p *project) watchGit() {
	p.gitSettings = &gitconfig.Reader{Env: p.env, Place: p.place, Program: func() string { return p.findGit(p.machine.Config.Written.Holds) }}
	p.git = &workspace.GitState{Repo: p.place.Repo, Git: p.gitIn(p.place.Repo.Top), Settings: p.gitSettings.Digest, Sentries: &p.machine.sentries}
}

// findGit returns the first git on PATH that is outside the project and not to be avoided, or "".
func (p *project) findGit(avoid func(path string) bool) string {
	for _, folder := range filepath.SplitList(p.toolchains().Env["PATH"]) {
		git, err := exec.LookPath(filepath.Join(folder, "git"))
		if err == nil && filepath.IsAbs(git) && !toolchain.InProject(git, p.place.Root) && !avoid(git) {
			return git
		}
	}
	return ""
}

// gitIn returns a way to run git in the sandbox: a repository's config can name programs to run.
func (p *project) gitIn(base string, mounts ...sandbox.Mount) files.Git {
	return func(ctx context.Context, dir string, args ...string) ([]byte, error) {
		git := p.findGit(func(string) bool { return false })
		if git == "" {
			return nil, wire.Errorf(wire.RunnerMissing, "git is not on PATH, and is needed to tell which files belong to %s: install it", p.place.Root)
		}
		// In the sandbox a submodule is as safe as its parent, whoever owns it.
		argv := append([]string{git, "-C", filepath.Join(base, dir), "-c", "core.fsmonitor=false", "-c", "safe.directory=*"}, args...)
		call := runner.Call{Argv: argv, Mounts: mounts}
		if p.place.Repo.Top == "" {
			// With no repository the machine's own ignore rules have no say, such as in what a checkout sends back.
			call.Env = wire.Env{"GIT_CONFIG_GLOBAL": os.DevNull, "XDG_CONFIG_HOME": os.DevNull}
		}
		return p.ask(ctx, call)
	}
}

// gitPlaces are the variables that tell git where the user's settings are.
var gitPlaces = []string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME"}

// lendGitSettings gives a task, or a question about a repository, the user's git settings.
func (p *project) lendGitSettings(st *stage, call runner.Call, s setting) error {
	if call.ConfigOnly || !s.writable && p.place.Repo.Top == "" {
		return nil
	}
	if s.usesRealHome() {
		for _, name := range gitPlaces {
			if value, ok := p.env[name]; ok {
				st.env[name] = value
			}
		}
		return nil
	}
	if p.env["GIT_CONFIG_SYSTEM"] != "" {
		st.env["GIT_CONFIG_NOSYSTEM"] = "1" // That file's settings are among those lent.
	}
	return st.lend(s, p.gitSettings.Get().HomeFiles(p.readOnlyGit(st, s)))
}

// readOnlyGit says which git folders a process cannot write.
func (p *project) readOnlyGit(st *stage, s setting) gitconfig.ReadOnly {
	switch {
	case p.place.Repo.Top == "" || s.writable && s.grants.GitWrite || !s.backend().Confines:
		return gitconfig.ReadOnly{}
	case s.backend().RemapsPaths:
		// A private copy has its git folder at the top, even that of a linked worktree.
		return gitconfig.ReadOnly{GitFolders: []string{p.place.Repo.Common, filepath.Join(p.place.Repo.Top, ".git")}, Scratch: "/tmp"}
	}
	return gitconfig.ReadOnly{GitFolders: []string{p.place.Repo.Common}, Scratch: filepath.Join(st.env["HOME"], ".cache")}
}
