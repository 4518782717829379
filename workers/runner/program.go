package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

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

// search returns the first answer that accept gives for a program of the name, free of symlinks.
// It passes over any program that a task could have written.
func (p *project) search(name string, accept func(program string) string) string {
	dirs := slices.DeleteFunc(filepath.SplitList(p.Env["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, dir := range installFolders {
		if dir = p.resolve("", dir); filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range dirs {
		if program := p.usable(filepath.Join(dir, name)); program != "" {
			if program = accept(program); program != "" {
				return program
			}
		}
	}
	return ""
}

func (p *project) usable(path string) string {
	if exists, _ := p.watch.Kind(path); !exists || !isExecutable(path) || toolchain.InProject(path, p.Root) {
		return ""
	}
	return files.Real(path)
}

// adopt makes a runner's program part of every call.
func (p *project) adopt(r runner, program string) error {
	name := r.about().name
	p.programs[name] = program
	p.base.Mounts = append(p.base.Mounts, sandbox.Mount{Path: program})
	onPath := slices.ContainsFunc(filepath.SplitList(p.Env["PATH"]), func(dir string) bool {
		return filepath.IsAbs(dir) && files.Real(filepath.Join(dir, name)) == program
	})
	if !onPath { // a task that calls it by name must find it too
		if p.base.Env["PATH"] == "" {
			p.base.Env["PATH"] = toolchain.Find(p.Env, p.Root).Env["PATH"]
		}
		p.base.Env["PATH"] += string(filepath.ListSeparator) + filepath.Dir(program)
	}
	return r.equip(&p.base)
}

func (a about) missing() *wire.Error {
	return wire.Errorf(wire.RunnerMissing, "%s was not found on PATH or in its usual folders (one inside the project does not count, "+
		"since tasks can write there): install %s or later, see %s", a.name, a.oldest, a.install)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// version asks the program for its version, away from the project's config, which one that is
// too old might run.
func (p *project) version(ctx context.Context, a about, program string) (string, error) {
	call := p.base.with([]string{program, "--version"}, offline)
	// The pin makes the folder that the call runs in.
	call.ConfigOnly, call.Pins = true, append(call.Pins, sandbox.Pin{Path: filepath.Join(p.Root, ".empty")})
	out, err := p.exec(ctx, call)
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return "", wire.Errorf(wire.RunnerMissing, "%s does not start: %s", program, strings.TrimSpace(exit.Error()))
	} else if err != nil {
		return "", err
	}
	version := versionPattern.FindString(string(out))
	if semver.Compare("v"+version, "v"+a.oldest) < 0 {
		found := fmt.Sprintf("%s is version %s", program, version)
		if version == "" {
			found = program + " does not tell its version"
		}
		return version, wire.Errorf(wire.RunnerTooOld, "%s, and runclerk needs %s %s or later: see %s", found, a.name, a.oldest, a.install)
	}
	return version, nil
}
