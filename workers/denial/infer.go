package denial

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// The kernel does not say what it refused, so these read what programs print about it.
var (
	readOnly    = lazy.Regexp(`(?i)read-only file system|EROFS|resource busy|EBUSY`)
	forbidden   = lazy.Regexp(`(?i)permission denied|not permitted|EACCES|EPERM`)
	absent      = lazy.Regexp(`(?i)no such file|ENOENT|not found|does not exist|nonexistent|cannot (open|find|connect)|can't (open|cd)`)
	writing     = lazy.Regexp(`(?i)creat|\btouch\b|\bmkdir\b|\bwrit|\btee\b|cannot (remove|move)`)
	unreachable = lazy.Regexp(`(?i)dial tcp|connection refused|ECONNREFUSED|network is unreachable|ENETUNREACH|(couldn't|failed to|cannot|could not) connect|resolve host|ENOTFOUND|EAI_AGAIN|name resolution`)

	quotedPath = lazy.Regexp("['\"`‘]([^'\"`’]+)['\"`’]")
	barePath   = lazy.Regexp(`(?:^|[\s=(]|unix://)((?:/|\.\./|~/|\.git/)[^\s:'"‘’` + "`" + `,;()]+)`)
	createdRaw = lazy.Regexp(`(?:cannot create|: line \d+:|open) ([^\s:'"‘]+):`)
	hostPort   = lazy.Regexp(`(localhost|\d+\.\d+\.\d+\.\d+|[a-z0-9.-]+\.[a-z]{2,})[")]*(?::|,? port |/)(\d{2,5})\b`)
	hostName   = lazy.Regexp(`(?i)(?:resolve host(?:name)?:?|ENOTFOUND|EAI_AGAIN|lookup) ([a-z0-9.-]+\.[a-z]{2,})`)
)

// infer returns the likely denials in the last lines of a failed task's output.
func (s Scene) infer(errors string) (findings []finding) {
	for line := range strings.Lines(display.Plain([]byte(errors))) {
		if unreachable().MatchString(line) {
			if m := hostPort().FindStringSubmatch(line); m != nil {
				findings = append(findings, s.network(m[1]+":"+m[2], true))
			} else if m := hostName().FindStringSubmatch(line); m != nil {
				findings = append(findings, s.network(m[1], true))
			}
		}
		if readOnly().MatchString(line) || forbidden().MatchString(line) || absent().MatchString(line) {
			for _, path := range s.paths(line) {
				if d, ok := s.file(path, line); ok {
					findings = append(findings, d)
				}
			}
		}
	}
	return slices.DeleteFunc(findings, func(f finding) bool { return f.Kind == "network" && f.entry == "" })
}

func (s Scene) paths(line string) (paths []string) {
	for _, pattern := range []*regexp.Regexp{quotedPath(), createdRaw(), barePath()} {
		for _, m := range pattern.FindAllStringSubmatch(line, 4) {
			// A line starts with the name of the program that complains.
			if path := (wire.Env{"HOME": s.Home}).Expand(strings.TrimRight(m[1], ".\n")); strings.HasPrefix(line, m[1]+":") && strings.Count(line, ": ") > 1 {
				continue
			} else if filepath.IsAbs(path) {
				paths = append(paths, filepath.Clean(path))
			} else {
				paths = append(paths, filepath.Join(s.Root, path))
			}
		}
		if len(paths) > 0 {
			break
		}
	}
	return paths
}

// file reports whether the view explains an error about a path.
func (s Scene) file(path, line string) (finding, bool) {
	inside := func(dir string) bool { return files.Within(dir, path) }
	likely := func(key, entry string) (finding, bool) {
		return finding{Denial: found(key, path, true), entry: entry}, true
	}
	write := readOnly().MatchString(line) || writing().MatchString(line)
	shown, writable := s.access(path)
	refused := readOnly().MatchString(line) || forbidden().MatchString(line)
	switch {
	case slices.ContainsFunc([]string{"/proc", "/dev", "/sys"}, inside):
	case inside(s.DataDir):
		return likely("read", "")
	case write && refused && slices.ContainsFunc(s.View.Pins, func(pin sandbox.Pin) bool { return pin.Path == path }):
		f, _ := likely("write", "")
		if inside(s.Home) && !inside(s.Root) {
			f.Why = "it is a copy of the user's settings that tasks share; use `git -c`, or point GIT_CONFIG_GLOBAL or the tool's like at a file in /tmp"
		}
		return f, true
	case write && refused && !s.Requested.Grants.GitWrite && slices.ContainsFunc(s.GitDirs, inside):
		return finding{Denial: found("git", path, true), value: `"write"`}, true
	case strings.HasSuffix(path, ".sock") && (refused || !shown) && !slices.Contains(s.View.Sockets, path):
		return likely("sockets", s.name(path))
	case inside(s.Root): // No grant adds to what a task has of its project.
	case write && !writable && (refused || !shown):
		return likely("write", s.writeEntry(path, line))
	case !shown && !files.Within(path, s.Root) && !files.Within(path, s.Home):
		return likely("read", s.name(path))
	}
	return finding{}, false
}

// writeEntry grants a file's folder, since programs also write beside it, unless that folder holds
// the project or the home and so is far more than the task asked for.
func (s Scene) writeEntry(path, line string) string {
	folder := filepath.Dir(path)
	switch {
	case strings.Contains(line, "mkdir") || strings.Contains(line, "create directory"):
		folder = path
	case workspace.NamesFile(path) && (files.Within(folder, s.Root) || files.Within(folder, s.Home)):
		return s.name(path)
	}
	if files.Within(folder, s.Home) {
		folder = path
	}
	if workspace.NamesFile(folder) {
		return s.name(folder) + "/"
	}
	return s.name(folder)
}

// access returns whether the view shows the host's own file at a path, and lets it be written.
func (s Scene) access(path string) (shown, writable bool) {
	deepest := -1
	for _, m := range s.View.Mounts {
		if files.Within(m.Path, path) && len(m.Path) >= deepest {
			shown = m.Source == "" || m.Path == s.Root
			deepest, writable = len(m.Path), m.Writable && shown
		}
	}
	system := slices.ContainsFunc(sandbox.SystemFolders(), func(dir string) bool { return files.Within(dir, path) })
	return shown || deepest < 0 && system, writable
}

// name returns the best way to write a path in runclerk.toml.
func (s Scene) name(path string) string {
	if parent := filepath.Dir(s.Root); files.Within(parent, path) && !files.Within(parent, s.Home) {
		if relative, err := filepath.Rel(s.Root, path); err == nil {
			return relative
		}
	}
	if s.Home != "" && files.Within(s.Home, path) {
		return "~" + strings.TrimPrefix(path, s.Home)
	}
	return path
}
