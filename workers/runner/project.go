package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// The limits on a project's config.
const (
	MaxFiles      = 10_000
	maxTotalBytes = 128 << 20
)

// A Project is what the runners share while they read it. Nothing changes it after [Registry.Load].
type Project struct {
	Host
	// Watch must record every read of the disk, so that any change causes a reload.
	Watch *files.Watch
	Home  string // free of symlinks; empty if the caller has none
	// Files holds what [Project.Add] has recorded, by FoundAt.
	Files map[string]*FoundFile
	// Base is what every call has: the programs, and what they need.
	Base Call

	runners []loaded          // so far, in the registry's order
	chosen  map[string]string // see [Options]
	offline wire.Env          // of all the runners
	size    int               // of the files, in bytes
}

// loaded is a runner that has found its files.
type loaded struct {
	spec    Spec
	runner  Runner
	program string // free of symlinks; empty if it is not installed
}

func (p *Project) loaded(name string) loaded {
	for i := range p.runners {
		if p.runners[i].spec.Name == name {
			return p.runners[i]
		}
	}
	return loaded{spec: Spec{Name: name}}
}

// Program returns the path of a runner's program, free of symlinks, or "" if there is none.
func (p *Project) Program(runner string) string { return p.loaded(runner).program }

// Chosen returns the main file that the caller chose for a runner, or "".
func (p *Project) Chosen(runner string) string {
	path := p.chosen[runner]
	if path == "" {
		return ""
	}
	return filepath.Join(files.Real(filepath.Dir(path)), filepath.Base(path))
}

// A File is a config file with the bytes that its digest is of.
type File struct {
	events.File
	Abs     string // free of symlinks
	Content []byte
	// Foreign marks a file outside the project that the project's config or a symlink chose. It may
	// be any file of the user's, so until the config is trusted only a person may see its content.
	Foreign bool
}

// A FoundFile is a [File] with how a runner came to it.
type FoundFile struct {
	File
	FoundAt  string // may go through symlinks
	Runner   string // the first that added it
	Supplied bool   // see [Use]
	Dotenv   bool
}

// A Use is a runner's reason to read a file.
type Use struct {
	Runner string
	Role   events.FileRole
	// Referred is set if config named the file; otherwise it lies in one of the runner's usual places.
	Referred bool
	// Supplied marks the user's own config, which the runner shows by its own means or leaves hidden.
	Supplied bool
	Dotenv   bool // the runner loads variables from it
}

// Add records a file. It returns nil for one that does not exist, and watches for it.
func (p *Project) Add(path string, use Use) (*FoundFile, error) {
	if f := p.Files[path]; f != nil {
		f.Dotenv = f.Dotenv || use.Dotenv
		if use.Role == events.RoleDefinition || f.Role == events.RoleData {
			f.Role = use.Role
		}
		f.Foreign = f.Foreign || use.Referred && !use.Supplied && !files.Within(p.Root, f.Abs)
		return f, nil
	}
	target := files.Real(path)
	outside := !files.Within(p.Root, target)
	switch {
	case use.Role == events.RoleData && !use.Supplied && !p.MayShow(path, target):
		p.Watch.Kind(path)
		return nil, nil
	case outside && (files.Within("/proc", target) || files.Within("/sys", target) || files.Within("/dev", target) && !files.Within("/dev/shm", target)):
		return nil, fmt.Errorf("%s is not a config file", p.Name(path))
	case len(p.Files) >= MaxFiles || p.size > maxTotalBytes:
		return nil, fmt.Errorf("the config is over the limit of %d files or %d MiB", MaxFiles, maxTotalBytes>>20)
	}
	content, executable, err := p.Watch.Read(path)
	// The runner cannot read the file either, unless the error is our own size limit.
	if errors.Is(err, fs.ErrNotExist) || err != nil && use.Role == events.RoleData && !errors.Is(err, files.ErrTooLarge) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if files.Real(path) != target {
		return nil, fmt.Errorf("%s was replaced while it was read: try again", p.Name(path))
	}
	f := &FoundFile{FoundAt: path, Runner: use.Runner, Supplied: use.Supplied, Dotenv: use.Dotenv, File: File{
		File:    events.File{Path: p.Name(path), Digest: events.Hash(content), Executable: executable, Role: use.Role},
		Abs:     target,
		Content: content,
		Foreign: outside && !use.Supplied && (use.Referred || target != path),
	}}
	if use.Supplied && !outside {
		f.Role = events.RoleDefinition // the user's own config, but where tasks can write
	}
	p.Files[path] = f
	p.size += len(content)
	return f, nil
}

// MayShow reports whether a data file may be read and shown to tasks. Data needs no trust, so it must not expose the
// user's other files. It must lie in the project's repository, which tasks see anyway, or with no symlink in a folder
// above the project other than the home or its parents.
func (p *Project) MayShow(path, target string) bool {
	dir := filepath.Dir(path)
	return files.Within(p.Repository(), target) || target == path && files.Within(dir, p.Root) && !files.Within(dir, cmp.Or(p.Home, "/"))
}

// Name returns a path as a [events.File] has it.
func (p *Project) Name(path string) string {
	if rel, err := filepath.Rel(p.Root, path); err == nil && files.Within(p.Root, path) {
		return filepath.ToSlash(rel)
	}
	return path
}

// listFiles returns the files by path. A symlink that leaves the project is listed at both ends,
// so that a person sees where it leads and a new target needs new trust.
func (p *Project) listFiles() []File {
	var files []File
	for _, f := range p.Files {
		files = append(files, f.File)
		if f.Foreign && f.Abs != f.FoundAt && p.Files[f.Abs] == nil {
			target := f.File
			target.Path = f.Abs
			files = append(files, target)
		}
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(events.ByPath(a.File, b.File), cmp.Compare(a.Role, b.Role)) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}

// Call returns a call that shows the files that keep accepts, as they were read.
func (p *Project) Call(keep func(*FoundFile) bool, argv ...string) Call {
	call := p.Base.With(argv, nil)
	for _, f := range p.Files {
		inside := files.Within(p.Root, f.Abs)
		if !keep(f) || f.Supplied && !inside || f.Role == events.RoleData && inside {
			continue // tasks may write the project's data files
		}
		call.Pins = append(call.Pins, f.Pin(f.Abs))
		if !inside {
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: f.Abs}) // for the levels that cannot pin
		}
		if f.Abs != f.FoundAt && !f.Supplied && !files.Within(p.Repository(), f.FoundAt) {
			call.Pins = append(call.Pins, f.Pin(f.FoundAt)) // the symlink itself is out of sight
		}
	}
	call.Pins = SortPins(call.Pins)
	slices.SortStableFunc(call.Mounts, func(a, b sandbox.Mount) int { return strings.Compare(a.Path, b.Path) })
	call.Mounts = slices.Compact(call.Mounts)
	return call
}

// Pin returns a pin that shows the file, as it was read, at a path.
func (f *FoundFile) Pin(path string) sandbox.Pin {
	return sandbox.Pin{Path: path, Content: f.Content, Executable: f.Executable}
}

// SortPins sorts pins and removes duplicates, since the sandbox reuses its set-up only for equal views.
func SortPins(pins []sandbox.Pin) []sandbox.Pin {
	slices.SortFunc(pins, func(a, b sandbox.Pin) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(pins, func(a, b sandbox.Pin) bool { return a.Path == b.Path })
}

// Resolve returns the path that config in dir means.
func (p *Project) Resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && p.Home != "" {
		return filepath.Join(p.Home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Repository returns the top of the git repository that holds the project, which the host shows
// read-only, or else the root.
func (p *Project) Repository() string {
	for dir := p.Root; dir != "/" && dir != p.Home; dir = filepath.Dir(dir) {
		if files.HasRepository(p.Watch, dir) {
			return dir
		}
	}
	return p.Root
}
