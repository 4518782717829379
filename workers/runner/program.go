package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/semver"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
)

// installFolders are searched after PATH, because desktop programs lack the shell's PATH.
var installFolders = []string{
	"~/.local/bin", "~/.cargo/bin", "~/bin", "~/.nix-profile/bin", "~/.local/share/mise/bin",
	"/usr/local/bin", "/usr/bin", "/home/linuxbrew/.linuxbrew/bin", "/opt/homebrew/bin",
}

// locate returns a runner's program, free of symlinks, or "" if there is none. It skips any program that a task could
// have written. If it finds only a shim, or nothing, it asks the tool managers. That starts a process, so it does so
// only if the project uses the runner.
func (p *Project) locate(ctx context.Context, name string, used bool) string {
	var managers []ToolManager
	for _, r := range p.runners {
		if manager, ok := r.runner.(ToolManager); ok {
			managers = append(managers, manager)
		}
	}
	askManagers := sync.OnceValue(func() string {
		if !used {
			return ""
		}
		for _, manager := range managers {
			if program := manager.Which(ctx, name); program != "" {
				return program
			}
		}
		return ""
	})
	for _, dir := range p.searchPath() {
		program := p.Usable(filepath.Join(dir, name))
		if program != "" && slices.ContainsFunc(managers, func(m ToolManager) bool { return m.IsShim(program) }) {
			program = askManagers()
		}
		if program != "" {
			return program
		}
	}
	return askManagers()
}

func (p *Project) searchPath() []string {
	dirs := slices.DeleteFunc(filepath.SplitList(p.Env["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, dir := range installFolders {
		dir = p.Resolve("", dir)
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Usable returns a program's path free of symlinks, or "" if it is missing or a task could have written it.
func (p *Project) Usable(path string) string {
	if exists, _ := p.Watch.Kind(path); !exists || !files.IsExecutable(path) || toolchain.InProject(path, p.Root) {
		return ""
	}
	return files.Real(path)
}

// showProgram makes a runner's program part of every call.
func (p *Project) showProgram(name, program string) {
	p.Base.Mounts = append(p.Base.Mounts, sandbox.Mount{Path: program})
	onPath := slices.ContainsFunc(filepath.SplitList(p.Env["PATH"]), func(dir string) bool {
		return filepath.IsAbs(dir) && files.Real(filepath.Join(dir, name)) == program
	})
	if !onPath { // a task that calls it by name must find it too
		if p.Base.Env["PATH"] == "" {
			p.Base.Env["PATH"] = toolchain.Find(p.Env, p.Root).Env["PATH"]
		}
		p.Base.Env["PATH"] += string(filepath.ListSeparator) + filepath.Dir(program)
	}
}

func (s Spec) missing() *wire.Error {
	return wire.Errorf(wire.RunnerMissing, "%s was not found on PATH or in its usual folders (one inside the project does not count, "+
		"since tasks can write there): install %s or later, see %s", s.Name, s.MinVersion, s.Website)
}

var versionPattern = lazy.Regexp(`\d+\.\d+\.\d+`)

// Version asks a runner's program for its version, and fails if that is too old. It hides the
// project's config, which a program that is too old might run.
func (p *Project) Version(ctx context.Context, s Spec, program string) (string, error) {
	call := p.Base.With([]string{program, "--version"}, p.offline)
	// The pin makes the folder that the call runs in.
	call.ConfigOnly, call.Pins = true, append(call.Pins, sandbox.Pin{Path: filepath.Join(p.Root, ".empty")})
	out, err := p.Ask(ctx, call)
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return "", wire.Errorf(wire.RunnerMissing, "%s does not start: %s", program, strings.TrimSpace(exit.Error()))
	} else if err != nil {
		return "", err
	}
	version := versionPattern().FindString(string(out))
	if semver.Compare("v"+version, "v"+s.MinVersion) < 0 {
		found := fmt.Sprintf("%s is version %s", program, version)
		if version == "" {
			found = program + " does not tell its version"
		}
		return version, wire.Errorf(wire.RunnerTooOld, "%s, and runclerk needs %s %s or later: see %s", found, s.Name, s.MinVersion, s.Website)
	}
	return version, nil
}
