package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/misefile"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// The limits on a project's config.
const (
	maxFiles      = 10_000
	maxTotalBytes = 128 << 20
)

// A project is what the runners share. Only [Load] changes it.
type project struct {
	Host
	watch   *files.Watch
	home    string // free of symlinks; empty if the caller has none
	runners []runner

	files    map[string]*file // by the path at which a runner finds each
	size     int
	programs map[string]string // by runner; free of symlinks
	// base is what every call has: the programs, and what they need.
	base Call
}

// A file is a [File] as a runner meets it.
type file struct {
	File
	path   string // may go through symlinks
	runner string
	// supplied is set if the runner shows the file by its own means, or leaves it hidden.
	supplied bool
	dotenv   bool // a runner loads variables from it
	sourced  bool // mise runs it for its variables
	// environment is what mise may fill from variables, if the file is its config.
	environment misefile.Environment
}

// A claim is a runner's reason to read a file.
type claim struct {
	runner string
	role   events.Role
	// referred is set if config named the file; otherwise it lies in one of the runner's usual places.
	referred bool
	supplied bool
	dotenv   bool // the runner loads variables from it
	sourced  bool // mise runs it for its variables
}

// add records a file. It returns nil for one that does not exist, and watches for it.
func (p *project) add(path string, c claim) (*file, error) {
	if f := p.files[path]; f != nil {
		f.dotenv, f.sourced = f.dotenv || c.dotenv, f.sourced || c.sourced
		if c.role == events.RoleDefinition || f.Role == events.RoleData {
			f.Role = c.role
		}
		f.Foreign = f.Foreign || c.referred && !c.supplied && !files.Within(p.Root, f.Abs)
		return f, nil
	}
	target := files.Real(path)
	outside := !files.Within(p.Root, target)
	switch {
	case c.role == events.RoleData && !c.supplied && !p.mayShow(path, target):
		p.watch.Kind(path)
		return nil, nil
	case outside && (files.Within("/proc", target) || files.Within("/sys", target) || files.Within("/dev", target) && !files.Within("/dev/shm", target)):
		return nil, fmt.Errorf("%s is not a config file", p.name(path))
	case len(p.files) >= maxFiles || p.size > maxTotalBytes:
		return nil, fmt.Errorf("the config is over the limit of %d files or %d MiB", maxFiles, maxTotalBytes>>20)
	}
	content, executable, err := p.watch.Read(path)
	// A runner cannot read what we cannot, unless only our limit is in the way.
	if errors.Is(err, fs.ErrNotExist) || err != nil && c.role == events.RoleData && !errors.Is(err, files.ErrTooLarge) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if files.Real(path) != target {
		return nil, fmt.Errorf("%s was replaced while it was read: try again", p.name(path))
	}
	f := &file{path: path, runner: c.runner, supplied: c.supplied, dotenv: c.dotenv, sourced: c.sourced, File: File{
		File:    events.File{Path: p.name(path), Digest: tree.Sum(content), Executable: executable, Role: c.role},
		Abs:     target,
		Content: content,
		Foreign: outside && !c.supplied && (c.referred || target != path),
	}}
	if c.supplied && !outside {
		f.Role = events.RoleDefinition // the user's own config, but where tasks can write
	}
	p.files[path] = f
	p.size += len(content)
	return f, nil
}

// mayShow reports whether a data file may be read and shown to tasks. Data needs no trust, so it
// must not be a way to the user's files: it lies in the project's repository, which tasks see
// anyway, or plainly in a folder above the project that is not the home.
func (p *project) mayShow(path, target string) bool {
	dir := filepath.Dir(path)
	return files.Within(p.repository(), target) || target == path && files.Within(dir, p.Root) && !files.Within(dir, cmp.Or(p.home, "/"))
}

// name returns a path as a [events.File] has it.
func (p *project) name(path string) string {
	if rel, err := filepath.Rel(p.Root, path); err == nil && files.Within(p.Root, path) {
		return filepath.ToSlash(rel)
	}
	return path
}

// listFiles returns the files by path. A symlink that leaves the project is listed at both ends,
// so that a person sees where it leads and a new target needs new trust.
func (p *project) listFiles() []File {
	var files []File
	for _, f := range p.files {
		files = append(files, f.File)
		if f.Foreign && f.Abs != f.path && p.files[f.Abs] == nil {
			target := f.File
			target.Path = f.Abs
			files = append(files, target)
		}
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(tree.ByPath(a.File, b.File), cmp.Compare(a.Role, b.Role)) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}

// call returns a call that shows the files that keep accepts, as they were read.
func (p *project) call(keep func(*file) bool, argv ...string) Call {
	call := p.base.with(argv, nil)
	for _, f := range p.files {
		inside := files.Within(p.Root, f.Abs)
		if !keep(f) || f.supplied && !inside || f.Role == events.RoleData && inside {
			continue // tasks may write the project's data files
		}
		call.Pins = append(call.Pins, f.pin(f.Abs))
		if !inside {
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: f.Abs}) // for the levels that cannot pin
		}
		if f.Abs != f.path && !f.supplied && !files.Within(p.repository(), f.path) {
			call.Pins = append(call.Pins, f.pin(f.path)) // the symlink itself is out of sight
		}
	}
	call.Pins = sortPins(call.Pins)
	slices.SortStableFunc(call.Mounts, func(a, b sandbox.Mount) int { return strings.Compare(a.Path, b.Path) })
	call.Mounts = slices.Compact(call.Mounts)
	return call
}

func (f *file) pin(path string) sandbox.Pin {
	return sandbox.Pin{Path: path, Content: f.Content, Executable: f.Executable}
}

// sortPins puts pins in one order, since the sandbox prepares ahead for equal views.
func sortPins(pins []sandbox.Pin) []sandbox.Pin {
	slices.SortFunc(pins, func(a, b sandbox.Pin) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(pins, func(a, b sandbox.Pin) bool { return a.Path == b.Path })
}

// with returns the call with another command line and more variables. Appending to the result's
// lists, or changing its variables, leaves the original as it is.
func (c Call) with(argv []string, env wire.Env) Call {
	merged := make(wire.Env, len(c.Env)+len(env))
	maps.Copy(merged, c.Env)
	maps.Copy(merged, env)
	return Call{Argv: argv, Env: merged, Mounts: slices.Clip(c.Mounts), Pins: slices.Clip(c.Pins), ConfigOnly: c.ConfigOnly}
}

// A hostError is a failure to run a program at all, which is no fault of the project's.
type hostError struct{ error }

func (h Host) exec(ctx context.Context, call Call) ([]byte, error) {
	out, err := h.Exec(ctx, call)
	if _, exited := errors.AsType[*ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
		return nil, hostError{cmp.Or(ctx.Err(), err)}
	}
	return out, err
}

// resolve returns the path that config in dir means.
func (p *project) resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && p.home != "" {
		return filepath.Join(p.home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// repository returns the top of the git repository that holds the project, which the host shows
// read-only, or else the root.
func (p *project) repository() string {
	for dir := p.Root; dir != "/" && dir != p.home; dir = filepath.Dir(dir) {
		if files.HasRepository(p.watch, dir) {
			return dir
		}
	}
	return p.Root
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
