package mise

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
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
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
	project          *runner.Project
	store, configDir string

	envs    []string // the environments in force, as in MISE_ENV
	rc      misefile.RC
	main    string
	prefix  string                      // see [misefile.Listing]
	parsed  map[string]*misefile.Config // by path
	scopes  map[string][]string         // by folder: the paths of its configs, weakest first
	active  []string                    // the paths of the configs in force in the root, weakest first
	sourced map[string]bool             // the paths of the scripts that mise runs for their variables
	origins []origin                    // of the parsed files, in the order of reading
	walked  int                         // the entries of task folders seen so far
	// partial is set if the project's config has something that safe mode leaves out.
	partial  bool
	forShell bool // the project's config was not read
}

func newMise(p *runner.Project) *mise {
	folder := func(variable, xdg, usual string) string {
		base := filepath.Join(cmp.Or(p.Home, p.Scratch), usual)
		if filepath.IsAbs(p.Env[xdg]) {
			base = p.Env[xdg]
		}
		return p.Resolve(p.Root, cmp.Or(p.Env[variable], filepath.Join(base, "mise")))
	}
	return &mise{
		project:   p,
		store:     files.Real(folder("MISE_DATA_DIR", "XDG_DATA_HOME", ".local/share")),
		configDir: folder("MISE_CONFIG_DIR", "XDG_CONFIG_HOME", ".config"),
		parsed:    map[string]*misefile.Config{},
		sourced:   map[string]bool{},
		scopes:    map[string][]string{},
	}
}

// FindForShell implements [runner.ShellPreparer].
func (m *mise) FindForShell() {
	m.forShell = true
	_, _ = m.findRC(nil), m.findGlobal() // What is wrong with them is for mise to report.
}

// Prepare leaves mise's cache in the sandbox's home, so that it is shared exactly as far as that is.
func (m *mise) Prepare(call *runner.Call) error {
	state := filepath.Join(m.project.Scratch, miseState)
	trust := m.trustMount()
	if err := errors.Join(os.MkdirAll(trust.Path, 0o700), os.MkdirAll(trust.Source, 0o700)); err != nil {
		return err
	}
	// With nowhere to record it, even `mise trust` and CI=true in a task trust nothing.
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: m.store}, sandbox.Mount{Path: state, Writable: true}, trust)
	maps.Copy(call.Env, miseSettings)
	maps.Copy(call.Env, wire.Env{"MISE_DATA_DIR": m.store, "MISE_CONFIG_DIR": m.configDir, "MISE_STATE_DIR": state})
	for name, value := range (wire.Env{
		"MISE_ENV": m.project.Env["MISE_ENV"], "MISE_CEILING_PATHS": pathList(m.rc.Ceilings), "MISE_IGNORED_CONFIG_PATHS": pathList(m.rc.Ignored),
	}) {
		if value != "" {
			call.Env[name] = value
		}
	}
	m.trustFiles(call)
	return errors.Join(m.showMigrationMark(call), m.showGlobalConfig(call))
}

// trustFiles tells mise to trust the known files. mise trusts by path, so we must check their content ourselves.
func (m *mise) trustFiles(call *runner.Call) {
	const maxBytes = 100 << 10 // Linux takes 128 KiB for a variable
	if m.forShell {            // A command can run any file that it sees, so mise may too.
		call.Env["MISE_TRUSTED_CONFIG_PATHS"] = "/"
		return
	}
	var exact, coarse []string
	for _, f := range m.project.Files {
		if f.Runner != Name || f.Role == events.RoleData {
			continue
		}
		paths := []string{f.Abs}
		if !files.Within(m.project.Root, f.FoundAt) {
			paths = append(paths, f.FoundAt)
		}
		exact = append(exact, paths...)
		if dir := filepath.Dir(f.Abs); f.Executable && !files.Within(dir, m.project.Root) {
			paths = []string{dir}
		}
		coarse = append(coarse, paths...)
	}
	for _, paths := range [][]string{exact, coarse} {
		list := pathList(paths)
		call.Env["MISE_TRUSTED_CONFIG_PATHS"] = list
		if len(list) <= maxBytes {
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
func (m *mise) showGlobalConfig(call *runner.Call) error {
	if files.Within(m.project.Root, m.configDir) {
		return nil
	}
	var configs []*runner.FoundFile
	var digests []events.File
	for _, path := range slices.Sorted(maps.Keys(m.project.Files)) {
		f := m.project.Files[path]
		if f.Supplied && files.Within(m.configDir, path) {
			configs = append(configs, f)
			digests = append(digests, events.File{Path: path, Digest: f.Digest, Executable: f.Executable})
		}
		if f.Supplied && !files.Within(m.project.Root, f.Abs) && !files.Within(systemConfigDir, path) {
			call.Mounts = append(call.Mounts, sandbox.Mount{Path: f.Abs}) // for the levels that cannot move a path
			if f.Abs != path && !files.Within(m.configDir, path) {
				call.Pins = append(call.Pins, f.Pin(path))
			}
		}
	}
	dir := filepath.Join(m.project.Scratch, "mise-config-"+events.ConfigDigest(digests)[:16])
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: m.configDir, Source: dir})
	if files.IsDir(dir) {
		return nil
	}
	staging, err := os.MkdirTemp(m.project.Scratch, "staging")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for _, f := range configs {
		path, mode := filepath.Join(staging, strings.TrimPrefix(f.FoundAt, m.configDir)), os.FileMode(0o600)
		if f.Executable {
			mode = 0o700
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, f.Content, mode)); err != nil {
			return err
		}
	}
	if err := os.Rename(staging, dir); err != nil && !files.IsDir(dir) { // another load may have been first
		return err
	}
	return nil
}

// Which returns the program of a tool that mise installed, or "".
func (m *mise) Which(ctx context.Context, name string) string {
	program := m.project.Program(Name)
	if program == "" || len(m.active) == 0 {
		return ""
	}
	m.watchStore()
	if _, err := m.project.Version(ctx, Spec(), program); err != nil {
		return ""
	}
	call := m.project.Call(func(f *runner.FoundFile) bool { return f.Runner == Name && !f.Foreign })
	call = call.With([]string{program, "which", name}, offline)
	out, err := m.project.Ask(ctx, call.WithEnv(safeMode))
	// Config that is not trusted yet can point a tool anywhere.
	if found := m.project.Usable(strings.TrimSpace(string(out))); err == nil && files.Within(m.store, found) {
		return found
	}
	return ""
}

// IsShim knows mise's shims, which are symlinks to mise itself.
func (m *mise) IsShim(program string) bool {
	return filepath.Base(program) == Name || program == m.project.Program(Name)
}
