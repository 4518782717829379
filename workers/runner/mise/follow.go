package mise

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

// maxWalk bounds the entries of task folders and patterns that are looked at.
const maxWalk = 5 * runner.MaxFiles

var errLongWalk = fmt.Errorf("the task folders and the config's patterns cover over %d files: narrow task_config.includes or the pattern", maxWalk)

// An origin is where a file's references start from.
type origin struct {
	file *runner.FoundFile
	base string // the folder of the config that led to the file
	use  runner.Use
}

// follow records a parsed file, and reads the files that it refers to from the folder base.
func (m *mise) follow(from *runner.FoundFile, config *misefile.Config, base string, use runner.Use) error {
	m.parsed[from.FoundAt] = config
	m.partial = m.partial || config.HasSettings && !use.Supplied || config.Templated
	use.Referred = true
	o := origin{from, base, use}
	m.origins = append(m.origins, o)
	return m.followAll(o, config.References)
}

// followAgain follows templated references again, now that all vars are known. Config with higher precedence may have
// changed them.
func (m *mise) followAgain() error {
	var err error
	for _, o := range m.origins {
		if config := m.parsed[o.file.FoundAt]; config.Templated {
			err = cmp.Or(err, m.followAll(o, config.References))
		}
	}
	return err
}

// followAll reads the files that the references name. If it cannot resolve a reference, it closes the task that needs
// it, or fails if all tasks do.
func (m *mise) followAll(o origin, references []misefile.Reference) error {
	var err error
	for _, r := range references {
		for _, dir := range m.foldersFor(r.Kind, o) {
			paths, problem := m.targets(r, o, dir)
			if problem != "" && !o.use.Supplied && !r.CloseTask(problem) {
				err = cmp.Or(err, errors.New(problem))
			}
			for _, path := range paths {
				err = cmp.Or(err, m.readTarget(r.Kind, path, o))
			}
		}
	}
	if m.walked > maxWalk { // a pattern was cut short
		return errLongWalk
	}
	return err
}

// foldersFor returns the folders that a relative path may start from.
func (m *mise) foldersFor(kind misefile.Kind, o origin) []string {
	switch kind {
	case misefile.Source, misefile.Dotenv:
		// mise resolves these from the declaring file's root. We also keep base, since existing trust covers those
		// files.
		return slices.Compact([]string{o.base, configRoot(o.file.FoundAt)})
	case misefile.UsageSpec:
		return []string{filepath.Dir(o.file.FoundAt)}
	case misefile.EnvFile:
		return foldersDownTo(m.project.Root)
	}
	return []string{o.base}
}

// configRoot returns the folder that mise counts a file's directives from: the file's own, or the
// one that holds mise's usual folder if the file lies directly in that.
func configRoot(path string) string {
	dir := filepath.Dir(path)
	usual := slices.Concat([]string{".config/mise/tasks", ".config/mise/conf.d", ".mise/conf.d", "mise/conf.d", ".config"}, taskFolders)
	if name := filepath.Base(path); strings.HasPrefix(name, "config.") && strings.HasSuffix(name, ".toml") {
		usual = append(usual, ".config/mise", ".mise", "mise")
	}
	for _, folder := range usual {
		if root, ok := strings.CutSuffix(dir, "/"+folder); ok {
			return cmp.Or(root, "/")
		}
	}
	return dir
}

// targets returns the paths that a reference may mean from dir, or why that cannot be told.
func (m *mise) targets(r misefile.Reference, o origin, dir string) (paths []string, problem string) {
	root := dir
	if r.Kind == misefile.UsageSpec {
		root = o.base
	}
	path, literal := misefile.Expand(r.Path, m.templateValues(m.parsed[o.file.FoundAt], o.base, root))
	if !literal && r.Kind == misefile.Dotenv {
		path, literal = misefile.AsPattern(path)
	}
	switch {
	case r.Kind == misefile.EnvPlugin:
		// What a plugin sets is a program's output. Any other name may be a directive that is new to us.
		if installed, _ := m.project.Watch.Kind(filepath.Join(m.store, "plugins", filepath.Base(path))); !installed {
			return nil, fmt.Sprintf("%s has the directive _.%.60s, which is neither one that runclerk knows nor an installed plugin", o.file.Path, path)
		}
		return nil, ""
	case strings.Contains(path, "://") || !literal && r.Kind == misefile.Script:
		return nil, "" // mise's listing names the file, and the task is closed unless we have that
	case !literal:
		return nil, fmt.Sprintf("%s names a file by a template (%s), so runclerk cannot tell what to trust: write the path out", o.file.Path, r.Path)
	case strings.HasPrefix(path, "~/") || filepath.IsAbs(path):
		path = m.project.Resolve(dir, path)
	}
	return m.glob(dir, path), ""
}

func (m *mise) readTarget(kind misefile.Kind, path string, o origin) error {
	use := o.use
	switch kind {
	case misefile.Include:
		return m.include(path, o.base, use)
	case misefile.Script:
		return m.readTask(path, o.base, use)
	case misefile.UsageSpec:
		return m.readUsageSpec(path, o.base, use)
	case misefile.Dotenv, misefile.EnvFile:
		use = runner.Use{Runner: Name, Role: events.RoleData, Dotenv: true}
	}
	if o.use.Supplied && !files.Within(m.project.Repository(), path) {
		return nil // the user's own variables stay out of tasks, unless a grant shows their files
	}
	f, err := m.project.Add(path, use)
	if f != nil && kind == misefile.Source {
		m.sourced[path] = true
	}
	return err
}

func (m *mise) readUsageSpec(path, base string, use runner.Use) error {
	f, err := m.project.Add(path, use)
	if f == nil || m.parsed[path] != nil {
		return err
	}
	config, ok := misefile.ParseUsage(f.Content)
	if !ok {
		return fmt.Errorf("%s includes a file by a path that runclerk cannot work out: write the path out", f.Path)
	}
	return m.follow(f, config, base, use)
}

// templateValues returns what a template in a path can be filled with, without running anything.
// The config belongs to the folder base, and root is its config_root.
func (m *mise) templateValues(config *misefile.Config, base, root string) map[string]string {
	values := map[string]string{"config_root": root, "cwd": m.project.Root, "env.HOME": m.project.Home}
	for name, usual := range map[string]string{"config": ".config", "data": ".local/share", "cache": ".cache", "state": ".local/state"} {
		values["xdg_"+name+"_home"] = filepath.Join(m.project.Home, usual)
	}
	if env := m.project.Env["MISE_ENV"]; env != "" {
		values["env.MISE_ENV"] = env
	}
	var configs []*misefile.Config // weakest first
	for _, path := range slices.Concat(m.active, m.scopes[base]) {
		if !slices.Contains(configs, m.parsed[path]) {
			configs = append(configs, m.parsed[path])
		}
	}
	if !slices.Contains(configs, config) {
		configs = append(configs, config)
	}
	for _, c := range configs {
		for name, value := range c.Vars {
			values["vars."+name] = value
		}
	}
	return values
}

// literalPaths resolves paths written in dir, leaving out those that only mise could.
func (m *mise) literalPaths(dir string, written []string) []string {
	var paths []string
	for _, text := range written {
		if path, ok := misefile.Expand(text, m.templateValues(&misefile.Config{}, dir, dir)); ok {
			paths = append(paths, m.project.Resolve(dir, path))
		}
	}
	return paths
}

// include reads a TOML file of tasks, or a folder of those and of executable scripts.
func (m *mise) include(path, base string, use runner.Use) error {
	return m.walk(path, nil, func(path string) error {
		if !strings.HasSuffix(path, ".toml") && !files.IsExecutable(path) {
			// Check again after watching, so that no chmod is missed in between.
			m.project.Watch.Kind(path)
			if !files.IsExecutable(path) {
				return nil
			}
		}
		return m.readTask(path, base, use)
	})
}

func (m *mise) walk(path string, parents []os.FileInfo, visit func(path string) error) error {
	m.walked++
	if m.walked > maxWalk {
		return errLongWalk
	}
	info, _ := os.Stat(path)
	if info == nil || !info.IsDir() {
		return visit(path)
	}
	if slices.ContainsFunc(parents, func(parent os.FileInfo) bool { return os.SameFile(parent, info) }) {
		return fmt.Errorf("%s is a loop of symlinks", m.project.Name(path))
	}
	names, err := m.project.Watch.List(path, func(name string) bool { return name[0] != '.' })
	for _, name := range names {
		if err == nil {
			err = m.walk(filepath.Join(path, name), append(slices.Clip(parents), info), visit)
		}
	}
	return err
}

func (m *mise) readTask(path, base string, use runner.Use) error {
	f, err := m.project.Add(path, use)
	if f == nil || m.parsed[path] != nil {
		return err
	}
	if !strings.HasSuffix(path, ".toml") {
		return m.follow(f, misefile.ParseScript(f.Content), base, use)
	}
	config, err := misefile.ParseTasks(f.Content)
	if err != nil {
		err = fmt.Errorf("%w in %s: %w", runner.ErrSyntax, m.project.Name(path), err)
	}
	return cmp.Or(err, m.follow(f, config, base, use))
}

// glob returns the paths that a pattern may mean from dir, watching only the folders that decide
// it. A part without wildcards is taken as it is, whether it exists or not.
func (m *mise) glob(dir, pattern string) []string {
	if rest, ok := strings.CutPrefix(pattern, dir+"/"); ok {
		pattern = rest // dir's own name is no pattern
	} else if filepath.IsAbs(pattern) {
		dir, pattern = "/", pattern[1:]
	}
	if pattern == "" {
		return []string{dir}
	}
	part, rest, _ := strings.Cut(pattern, "/")
	rest = strings.TrimLeft(rest, "/")
	if !strings.ContainsAny(part, "*?[") {
		return m.glob(filepath.Join(dir, part), rest)
	}
	m.walked++
	if m.walked > maxWalk {
		return nil
	}
	names, _ := m.project.Watch.List(dir, func(name string) bool {
		matches, _ := filepath.Match(strings.ReplaceAll(part, "[!", "[^"), name)
		return matches
	})
	var paths []string
	if part == "**" {
		paths, rest = m.glob(dir, rest), pattern
	}
	for _, name := range names {
		if path := filepath.Join(dir, name); part != "**" || files.IsDir(path) && files.Real(path) == filepath.Join(files.Real(dir), name) {
			paths = append(paths, m.glob(path, rest)...)
		}
	}
	return paths
}
