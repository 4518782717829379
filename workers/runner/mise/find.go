package mise

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

const systemConfigDir = "/etc/mise"

// configPlaces are the folders, below any folder, in which mise looks for config. A stem is
// followed by ".toml", with ".ENV" and ".local" between the two or not.
var configPlaces = []configPlace{
	{dir: ".config/mise", stems: []string{"config", "mise"}, fragments: true},
	{dir: ".config", stems: []string{"mise"}},
	{dir: ".mise", stems: []string{"config"}, fragments: true},
	{dir: "mise", stems: []string{"config"}, fragments: true},
	{dir: ".", stems: []string{".rtx", "mise", ".mise"}},
}

type configPlace struct {
	dir       string
	stems     []string
	fragments bool // it may have a conf.d
}

var (
	taskFolders = []string{"mise-tasks", ".mise-tasks", ".mise/tasks", ".config/mise/tasks", "mise/tasks"}
	rcFiles     = []string{".config/miserc.toml", ".miserc.toml", ".miserc.local.toml"}
)

const toolVersions = ".tool-versions"

// hasConfig reports whether dir holds mise config or a task folder. The user's global config does not count.
func hasConfig(w *files.Watch, dir string) bool {
	home, _ := os.UserHomeDir()
	p := &runner.Project{Host: runner.Host{Root: dir}, Watch: w, Home: files.Real(cmp.Or(home, "/"))}
	m := newMise(p)
	f := m.folder(dir)
	return len(m.configsIn(f)) > 0 || slices.ContainsFunc(taskFolders, func(name string) bool {
		path := filepath.Join(dir, name)
		return !m.isGlobal(path) && f.has(name) && files.IsDir(path)
	})
}

// A folder reports which of mise's file names exist in it, while adding as few entries to the watch as it can.
type folder struct {
	watch *files.Watch
	dir   string
	// entries holds the listings made so far. It is nil for a folder above the project, which may be huge and busy, and
	// so is checked name by name.
	entries map[string][]string
}

func (m *mise) folder(dir string) folder {
	f := folder{watch: m.project.Watch, dir: dir}
	if !files.Within(dir, filepath.Dir(m.project.Root)) || m.rc.AnyEnv {
		f.entries = map[string][]string{}
	}
	return f
}

// miseName matches every name that mise looks for, and few others.
var miseName = lazy.Regexp(`^(\.?(mise|rtx|config)|conf\.d$|tasks$|\.tool-versions$)`)

func (f folder) list(sub string) []string {
	names, listed := f.entries[sub]
	if !listed && (sub == "." || f.has(sub)) {
		names, _ = f.watch.List(filepath.Join(f.dir, sub), miseName().MatchString)
		f.entries[sub] = names
	}
	return names
}

func (f folder) has(name string) bool {
	if f.entries != nil && miseName().MatchString(path.Base(name)) {
		return slices.Contains(f.list(path.Dir(name)), path.Base(name))
	}
	exists, _ := f.watch.Kind(filepath.Join(f.dir, name))
	return exists
}

// configsIn returns the paths of a folder's config files, weakest first.
func (m *mise) configsIn(f folder) []string {
	names := slices.Concat([]string{toolVersions}, m.rc.Names, m.candidates(f, configPlaces))
	var paths []string
	for _, name := range names {
		if path := filepath.Join(f.dir, name); !m.isGlobal(path) && f.has(name) && !files.IsDir(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (m *mise) candidates(f folder, places []configPlace) []string {
	var names []string
	var bundles []configPlace
	for _, place := range places {
		if dir := path.Join(place.dir, "conf.d"); place.fragments && f.has(dir) {
			fragments, _ := m.project.Watch.List(filepath.Join(f.dir, dir), nil)
			for _, name := range fragments {
				switch {
				case name[0] == '.':
				case strings.HasSuffix(name, ".toml") && !files.IsDir(filepath.Join(f.dir, dir, name)):
					names = append(names, path.Join(dir, name))
				default:
					bundles = append(bundles, configPlace{dir: path.Join(dir, name), stems: []string{"mise"}})
				}
			}
		}
	}
	places = slices.Concat(bundles, places)
	suffixes := []string{".toml", ".local.toml"}
	for _, env := range m.envs {
		suffixes = append(suffixes, "."+env+".toml", "."+env+".local.toml")
	}
	for _, suffix := range suffixes {
		for _, place := range places {
			for _, stem := range place.stems {
				names = append(names, path.Join(place.dir, stem+suffix))
			}
		}
	}
	for _, place := range places {
		if !m.rc.AnyEnv {
			break
		}
		for _, name := range f.list(place.dir) {
			if slices.ContainsFunc(place.stems, func(stem string) bool { return strings.HasPrefix(name, stem+".") }) && strings.HasSuffix(name, ".toml") {
				names = append(names, path.Join(place.dir, name))
			}
		}
	}
	return names
}

// rootOf returns the folder that a config file of dir's belongs to. That is dir, unless the file
// is in a bundle: a folder in conf.d, which has paths and task folders of its own.
func rootOf(config, dir string) string {
	if bundle := filepath.Dir(config); bundle != dir && filepath.Base(filepath.Dir(bundle)) == "conf.d" && files.Within(dir, filepath.Dir(bundle)) {
		return bundle
	}
	return dir
}

// isGlobal reports whether a path belongs to the user's or the system's own config.
func (m *mise) isGlobal(path string) bool {
	usual := filepath.Join(m.project.Home, ".config/mise")
	return files.Within(m.configDir, path) || files.Within(usual, path) || files.Within(systemConfigDir, path) || path == filepath.Join(m.project.Home, toolVersions)
}

// foldersDownTo returns a folder and its parents, outermost first.
func foldersDownTo(dir string) []string {
	folders := []string{dir}
	for parent := filepath.Dir(dir); parent != folders[0]; parent = filepath.Dir(parent) {
		folders = slices.Insert(folders, 0, parent)
	}
	return folders
}

func (m *mise) Find() (string, error) {
	above := foldersDownTo(m.project.Root)
	folders := make([]folder, len(above))
	for i, dir := range above {
		folders[i] = m.folder(dir)
	}
	err := m.findRC(folders)
	globalErr := m.findGlobal()
	for i, f := range folders {
		if f.entries == nil {
			f = m.folder(f.dir) // .miserc may have made a listing necessary
			folders[i] = f
		}
		if slices.ContainsFunc(m.rc.Ceilings, func(ceiling string) bool {
			return files.Within(f.dir, ceiling) && files.Within(ceiling, m.project.Root)
		}) {
			continue
		}
		err = cmp.Or(err, m.findIn(f))
		m.active = append(m.active, m.scopes[f.dir]...)
	}
	for _, dir := range slices.Backward(above) {
		if i := slices.IndexFunc(m.scopes[dir], func(path string) bool { return m.parsed[path].Monorepo }); i >= 0 {
			rel, _ := filepath.Rel(dir, m.project.Root)
			m.prefix = "/" + path.Join("/", filepath.ToSlash(rel)) + ":"
			err = cmp.Or(err, m.findSubprojects(dir))
			break
		}
	}
	err = cmp.Or(err, m.followAgain())
	if m.anyConfig(func(c *misefile.Config) bool { return c.VersionFiles }) {
		err = cmp.Or(err, m.findVersionFiles())
	}
	m.ignoreAbsentConfig(folders)
	if m.main != "" {
		err = cmp.Or(err, globalErr)
	}
	return m.main, err
}

// ignoreAbsentConfig tells mise to ignore config files above the project that do not exist on the host. In the sandbox
// those folders may lie in the private home, where tasks write and where old mount points remain as empty files.
func (m *mise) ignoreAbsentConfig(folders []folder) {
	belowCeiling := false
	for _, f := range folders {
		names := slices.Concat([]string{toolVersions}, m.candidates(f, configPlaces))
		exists := func(name string) bool { path := filepath.Join(f.dir, name); return !m.isGlobal(path) && f.has(name) }
		if !belowCeiling && (f.dir == m.project.Root || slices.ContainsFunc(slices.Concat(names, m.rc.Names, rcFiles, taskFolders), exists)) {
			belowCeiling = true
			if f.dir != "/" {
				m.rc.Ceilings = append(m.rc.Ceilings, filepath.Dir(f.dir))
			}
		}
		for _, name := range names {
			if path := filepath.Join(f.dir, name); belowCeiling && f.dir != m.project.Root && !m.isGlobal(path) && m.project.Files[path] == nil {
				m.rc.Ignored = append(m.rc.Ignored, path)
			}
		}
	}
}

// anyConfig reports whether one of the files read so far passes the test.
func (m *mise) anyConfig(test func(*misefile.Config) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.parsed)), test)
}

// findRC reads the files that choose which other files are config.
func (m *mise) findRC(folders []folder) error {
	read := func(path string, use runner.Use) error {
		f, err := m.project.Add(path, use)
		if f != nil {
			rc := misefile.ParseRC(f.Content)
			m.envs, m.rc.Names = append(m.envs, rc.Env...), append(m.rc.Names, rc.Names...)
			m.rc.AnyEnv = m.rc.AnyEnv || rc.AnyEnv
			m.rc.Ceilings = append(m.rc.Ceilings, m.literalPaths(filepath.Dir(path), rc.Ceilings)...)
			m.rc.Ignored = append(m.rc.Ignored, m.literalPaths(filepath.Dir(path), rc.Ignored)...)
		}
		return err
	}
	err := errors.Join(read(filepath.Join(systemConfigDir, "miserc.toml"), global), read(filepath.Join(m.configDir, "miserc.toml"), global))
	for _, f := range folders {
		for _, name := range rcFiles {
			if f.has(name) {
				err = cmp.Or(err, read(filepath.Join(f.dir, name), usual(name)))
			}
		}
	}
	if env := m.project.Env["MISE_ENV"]; env != "" {
		m.envs = strings.Split(env, ",")
	}
	return err
}

// global is the use of the user's own config, which needs no trust.
var global = runner.Use{Runner: Name, Role: events.RoleData, Supplied: true}

// usual returns the use of a file in one of mise's usual places.
func usual(name string) runner.Use {
	if strings.HasSuffix(name, ".local.toml") {
		return runner.Use{Runner: Name, Role: events.RoleOverride}
	}
	return runner.Use{Runner: Name}
}

// findGlobal reads the user's and the system's config. It leaves errors in that config for mise to report.
func (m *mise) findGlobal() error {
	var paths []string
	for _, dir := range []string{systemConfigDir, m.configDir} {
		f := folder{m.project.Watch, dir, map[string][]string{}}
		for _, name := range m.candidates(f, []configPlace{{".", []string{"config", "mise"}, true}}) {
			if f.has(name) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		if f.has("tasks") {
			_ = m.include(filepath.Join(dir, "tasks"), m.project.Home, global)
		}
	}
	if m.project.Home != "" {
		paths = append(paths, filepath.Join(m.project.Home, toolVersions))
	}
	for _, path := range paths {
		base := m.project.Home
		if filepath.Base(filepath.Dir(filepath.Dir(path))) == "conf.d" {
			base = filepath.Dir(path)
			for _, name := range taskFolders {
				_ = m.include(filepath.Join(base, name), base, global)
			}
		}
		if err := m.readConfig(path, base, global); errors.Is(err, files.ErrTooLarge) {
			return err
		}
		if m.parsed[path] != nil {
			m.active = append(m.active, path)
		}
	}
	return nil
}

// findIn reads the config and the task folders of one folder.
func (m *mise) findIn(f folder) error {
	if _, seen := m.scopes[f.dir]; seen {
		return nil
	}
	m.scopes[f.dir] = nil
	var err error
	main := ""
	roots := []folder{f}
	for _, path := range m.configsIn(f) {
		use := usual(path)
		use.Referred = slices.ContainsFunc(m.rc.Names, func(name string) bool { return filepath.Join(f.dir, name) == path })
		root := rootOf(path, f.dir)
		if root != f.dir {
			roots = append(roots, m.folder(root))
		}
		err = cmp.Or(err, m.readConfig(path, root, use))
		if m.parsed[path] != nil && !slices.Contains(m.scopes[f.dir], path) {
			m.scopes[f.dir] = append(m.scopes[f.dir], path)
		}
		if main == "" || use.Role == events.RoleDefinition && filepath.Base(main) != "mise.toml" {
			main = path
		}
	}
	for _, config := range m.scopes[f.dir] {
		// The lock of mise.ci.toml, or of mise/config.ci.toml, is mise.ci.lock beside it.
		_, variant, _ := strings.Cut(strings.TrimPrefix(filepath.Base(config), "."), ".")
		if variant, ok := strings.CutSuffix(variant, "toml"); ok {
			lock := filepath.Join(filepath.Dir(config), "mise."+variant+"lock")
			if name, _ := filepath.Rel(f.dir, lock); f.has(name) {
				_, lockErr := m.project.Add(lock, runner.Use{Runner: Name, Role: events.RoleData})
				err = cmp.Or(err, lockErr)
			}
		}
	}
	for _, root := range roots {
		for _, name := range taskFolders {
			if path := filepath.Join(root.dir, name); !m.isGlobal(path) && root.has(name) {
				before := len(m.project.Files)
				err = cmp.Or(err, m.include(path, root.dir, usual(name)))
				if len(m.project.Files) > before {
					main = cmp.Or(main, path)
				}
			}
		}
	}
	if main != "" && files.Within(f.dir, m.project.Root) {
		m.main = main
	}
	return err
}

// findSubprojects reads the folders that a monorepo's root names, and those on the way to them.
func (m *mise) findSubprojects(root string) error {
	var err error
	for _, config := range m.scopes[root] {
		for _, pattern := range m.parsed[config].Subprojects {
			if !filepath.IsLocal(pattern) || strings.Contains(pattern, "**") {
				continue // as mise does
			}
			for _, dir := range m.glob(root, pattern) {
				for ; files.Within(root, files.Real(dir)) && dir != root; dir = filepath.Dir(dir) {
					err = cmp.Or(err, m.findIn(m.folder(dir)))
				}
			}
		}
	}
	return err
}

// readConfig reads a config file of the folder base, and all that it refers to.
func (m *mise) readConfig(path, base string, use runner.Use) error {
	f, err := m.project.Add(path, use)
	if f == nil || m.parsed[path] != nil {
		return err
	}
	config := &misefile.Config{Templated: misefile.HasTemplate(f.Content)}
	if strings.HasSuffix(path, ".toml") {
		config, err = misefile.ParseConfig(f.Content)
		if err != nil {
			err = fmt.Errorf("%w in %s: %w", runner.ErrSyntax, m.project.Name(path), err)
		}
	}
	return cmp.Or(err, m.follow(f, config, base, use))
}
