package runner

import (
	"cmp"
	"context"
	"errors"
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

var (
	// miseSettings hold for every mise, a nested one included.
	miseSettings = wire.Env{
		// Without this mise trusts whatever it meets.
		"MISE_PARANOID": "1",
		// An install is an execution of its own.
		"MISE_AUTO_INSTALL":           "0",
		"MISE_TASK_RUN_AUTO_INSTALL":  "0",
		"MISE_DISABLE_UPDATE_WARNING": "1",
		"MISE_DISABLE_HINTS":          "*",
		// The task's bytes pass as they are, with no label on each line.
		"MISE_TASK_OUTPUT":  "interleave",
		"MISE_TASK_TIMINGS": "0",
	}
	offline  = wire.Env{"MISE_OFFLINE": "1"}
	safeMode = wire.Env{"MISE_SAFE": "1"}
)

// mise runs the tasks of mise's config.
type mise struct {
	*project
	store, configDir string

	envs    []string // the environments in force, as in MISE_ENV
	rc      misefile.RC
	main    string
	prefix  string                      // see [misefile.Project]
	parsed  map[string]*misefile.Config // by path
	scopes  map[string][]string         // by folder: the paths of its configs, weakest first
	active  []string                    // the paths of the configs in force in the root, weakest first
	origins []origin                    // of the parsed files, in the order of reading
	walked  int                         // the entries of task folders seen so far
	// partial is set if the project's config has something that safe mode leaves out.
	partial bool
}

func newMise(p *project) *mise {
	folder := func(variable, xdg, usual string) string {
		base := filepath.Join(cmp.Or(p.home, p.Scratch), usual)
		if filepath.IsAbs(p.Env[xdg]) {
			base = p.Env[xdg]
		}
		return p.resolve(p.Root, cmp.Or(p.Env[variable], filepath.Join(base, "mise")))
	}
	return &mise{
		project:   p,
		store:     files.Real(folder("MISE_DATA_DIR", "XDG_DATA_HOME", ".local/share")),
		configDir: folder("MISE_CONFIG_DIR", "XDG_CONFIG_HOME", ".config"),
		parsed:    map[string]*misefile.Config{},
		scopes:    map[string][]string{},
	}
}

// Safe mode is ignored by a mise that lacks it, and was incomplete before this version.
func (*mise) about() about { return about{"mise", "2026.8.9", "https://mise.jdx.dev"} }

func (m *mise) locate(context.Context) string {
	return m.search("mise", func(program string) string { return program })
}

// equip leaves mise's cache in the sandbox's home, so that it is shared exactly as far as that is.
func (m *mise) equip(call *Call) error {
	state := filepath.Join(m.Scratch, miseState)
	trust := m.trustMount()
	if err := errors.Join(os.MkdirAll(trust.Path, 0o700), os.MkdirAll(trust.Source, 0o700)); err != nil {
		return err
	}
	// With nowhere to record it, even `mise trust` and CI=true in a task trust nothing.
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: m.store}, sandbox.Mount{Path: state, Writable: true}, trust)
	maps.Copy(call.Env, miseSettings)
	maps.Copy(call.Env, wire.Env{"MISE_DATA_DIR": m.store, "MISE_CONFIG_DIR": m.configDir, "MISE_STATE_DIR": state})
	for name, value := range (wire.Env{
		"MISE_ENV": m.Env["MISE_ENV"], "MISE_CEILING_PATHS": pathList(m.rc.Ceilings), "MISE_IGNORED_CONFIG_PATHS": pathList(m.rc.Ignored),
	}) {
		if value != "" {
			call.Env[name] = value
		}
	}
	m.trustFiles(call)
	return errors.Join(m.showMigrationMark(call), m.showGlobalConfig(call))
}

// trustFiles tells mise to trust the known files. Their content is ours to check: mise goes by path.
func (m *mise) trustFiles(call *Call) {
	const maxBytes = 100 << 10 // Linux takes 128 KiB for a variable
	var exact, coarse []string
	for _, f := range m.files {
		if f.runner != "mise" || f.Role == events.RoleData {
			continue
		}
		paths := []string{f.Abs}
		if !files.Within(m.Root, f.path) {
			paths = append(paths, f.path)
		}
		exact = append(exact, paths...)
		if dir := filepath.Dir(f.Abs); f.Executable && !files.Within(dir, m.Root) {
			paths = []string{dir}
		}
		coarse = append(coarse, paths...)
	}
	for _, paths := range [][]string{exact, coarse} {
		list := pathList(paths)
		if call.Env["MISE_TRUSTED_CONFIG_PATHS"] = list; len(list) <= maxBytes {
			return
		}
	}
}

// pathList leaves out a path with the separator in it, since its first half would mean a whole folder.
func pathList(paths []string) string {
	const separator = string(filepath.ListSeparator)
	paths = slices.DeleteFunc(slices.Sorted(slices.Values(paths)), func(path string) bool { return strings.Contains(path, separator) })
	return strings.Join(slices.Compact(paths), separator)
}

// showGlobalConfig mounts a read-only copy of the user's global config. The folder itself also
// holds keys and tokens, and a task that could write there could make mise trust anything.
func (m *mise) showGlobalConfig(call *Call) error {
	if files.Within(m.Root, m.configDir) {
		return nil
	}
	var configs []*file
	var digests []events.File
	for _, path := range slices.Sorted(maps.Keys(m.files)) {
		f := m.files[path]
		if f.supplied && files.Within(m.configDir, path) {
			configs = append(configs, f)
			digests = append(digests, events.File{Path: path, Digest: f.Digest, Executable: f.Executable})
		}
		if f.supplied && !files.Within(m.Root, f.Abs) && !files.Within(systemConfigDir, path) {
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: f.Abs}) // for the levels that cannot move a path
			if f.Abs != path && !files.Within(m.configDir, path) {
				call.Pins = append(call.Pins, f.pin(path))
			}
		}
	}
	dir := filepath.Join(m.Scratch, "mise-config-"+tree.Digest(digests)[:16])
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: m.configDir, Source: dir})
	if isDir(dir) {
		return nil
	}
	staging, err := os.MkdirTemp(m.Scratch, "staging")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for _, f := range configs {
		path, mode := filepath.Join(staging, strings.TrimPrefix(f.path, m.configDir)), os.FileMode(0o600)
		if f.Executable {
			mode = 0o700
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, f.Content, mode)); err != nil {
			return err
		}
	}
	if err := os.Rename(staging, dir); err != nil && !isDir(dir) { // another load may have been first
		return err
	}
	return nil
}

// which returns the program of a tool that mise installed, or "".
func (m *mise) which(ctx context.Context, name string) string {
	program := m.programs["mise"]
	if program == "" || len(m.active) == 0 {
		return ""
	}
	m.watchStore()
	if _, err := m.version(ctx, m.about(), program); err != nil {
		return ""
	}
	call := m.call(func(f *file) bool { return f.runner == "mise" && !f.Foreign })
	call = call.with([]string{program, "which", name}, offline)
	out, err := m.exec(ctx, call.with(call.Argv, safeMode))
	// Config that is not trusted yet can point a tool anywhere.
	if found := m.usable(strings.TrimSpace(string(out))); err == nil && files.Within(m.store, found) {
		return found
	}
	return ""
}

// MiseStore returns the mise data folder of a user with these variables, free of symlinks.
func MiseStore(env wire.Env) string {
	return newMise(&project{Host: Host{Root: "/", Env: env}, home: files.Real(env["HOME"])}).store
}
