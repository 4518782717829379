package runner

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/workers/runner/misefile"
)

// maxWalk bounds the entries of task folders and patterns that are looked at.
const maxWalk = 5 * maxFiles

// follow records a parsed file, and reads the files that it refers to from the folder base.
func (m *mise) follow(from *file, config *misefile.Config, base string, c claim) error {
	m.parsed[from.path] = config
	m.partial = m.partial || config.HasSettings && !c.supplied || config.Templated
	c.referred = true
	var err error
	each := func(written []string, required bool, read func(path string) error) {
		for _, text := range written {
			path, ok := misefile.Expand(text, m.templateValues(config, base))
			switch {
			case strings.Contains(path, "://"):
				// No digest vouches for a remote file. A task that comes from one is dropped.
			case ok:
				if strings.HasPrefix(path, "~/") || filepath.IsAbs(path) {
					path = m.resolve(base, path)
				}
				for _, match := range m.glob(base, path) {
					err = cmp.Or(err, read(match))
				}
			case required:
				err = cmp.Or(err, fmt.Errorf("%s names a file by a template (%s), so runclerk cannot tell what to trust: write the path out", from.Path, text))
			}
		}
	}
	each(config.Includes, true, func(path string) error { return m.include(path, base, c) })
	each(config.Scripts, false, func(path string) error { return m.readTask(path, base, c) })
	if c.supplied {
		return err // the user's own variables stay out of tasks, unless a grant shows their files
	}
	each(config.Sourced, true, func(path string) error {
		_, err := m.add(path, c)
		return err
	})
	each(config.Dotenv, false, func(path string) error {
		_, err := m.add(path, claim{runner: "mise", role: events.RoleData, dotenv: true})
		return err
	})
	return err
}

// templateValues returns what a template in a path can be filled with, without running anything.
func (m *mise) templateValues(config *misefile.Config, base string) map[string]string {
	values := map[string]string{"config_root": base, "cwd": m.Root, "env.HOME": m.home}
	if env := m.Env["MISE_ENV"]; env != "" {
		values["env.MISE_ENV"] = env
	}
	for _, path := range m.active {
		for name, value := range m.parsed[path].Vars {
			values["vars."+name] = value
		}
	}
	for name, value := range config.Vars {
		values["vars."+name] = value
	}
	return values
}

// literalPaths resolves paths written in dir, leaving out those that only mise could.
func (m *mise) literalPaths(dir string, written []string) []string {
	var paths []string
	for _, text := range written {
		if path, ok := misefile.Expand(text, m.templateValues(&misefile.Config{}, dir)); ok {
			paths = append(paths, m.resolve(dir, path))
		}
	}
	return paths
}

// include reads a TOML file of tasks, or a folder of those and of executable scripts.
func (m *mise) include(path, base string, c claim) error {
	return m.walk(path, nil, func(path string) error {
		if !strings.HasSuffix(path, ".toml") && !isExecutable(path) {
			// Watched first and asked again, so that no chmod falls between the two.
			if m.watch.Kind(path); !isExecutable(path) {
				return nil
			}
		}
		return m.readTask(path, base, c)
	})
}

func (m *mise) walk(path string, parents []os.FileInfo, visit func(path string) error) error {
	if m.walked++; m.walked > maxWalk {
		return fmt.Errorf("the task folders hold over %d files: narrow task_config.includes", maxWalk)
	}
	info, _ := os.Stat(path)
	if info == nil || !info.IsDir() {
		return visit(path)
	}
	if slices.ContainsFunc(parents, func(parent os.FileInfo) bool { return os.SameFile(parent, info) }) {
		return fmt.Errorf("%s is a loop of symlinks", m.name(path))
	}
	names, err := m.watch.List(path, func(name string) bool { return name[0] != '.' })
	for _, name := range names {
		if err == nil {
			err = m.walk(filepath.Join(path, name), append(slices.Clip(parents), info), visit)
		}
	}
	return err
}

func (m *mise) readTask(path, base string, c claim) error {
	f, err := m.add(path, c)
	if f == nil || m.parsed[path] != nil {
		return err
	}
	if !strings.HasSuffix(path, ".toml") {
		return m.follow(f, misefile.ParseScript(f.Content), base, c)
	}
	config, err := misefile.ParseTasks(f.Content)
	if err != nil {
		err = fmt.Errorf("%w in %s: %w", errSyntax, m.name(path), err)
	}
	return cmp.Or(err, m.follow(f, config, base, c))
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
	if m.walked++; m.walked > maxWalk {
		return nil
	}
	names, _ := m.watch.List(dir, func(name string) bool {
		matches, _ := filepath.Match(strings.ReplaceAll(part, "[!", "[^"), name)
		return matches
	})
	var paths []string
	if part == "**" {
		paths, rest = m.glob(dir, rest), pattern
	}
	for _, name := range names {
		if path := filepath.Join(dir, name); part != "**" || isDir(path) && tree.Real(path) == filepath.Join(tree.Real(dir), name) {
			paths = append(paths, m.glob(path, rest)...)
		}
	}
	return paths
}
