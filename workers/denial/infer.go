package denial

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// The kernel does not say what it refused, so these read what programs print about it.
var (
	readOnly    = regexp.MustCompile(`(?i)read-only file system|EROFS|resource busy|EBUSY`)
	forbidden   = regexp.MustCompile(`(?i)permission denied|not permitted|EACCES|EPERM`)
	absent      = regexp.MustCompile(`(?i)no such file|ENOENT|not found|does not exist|nonexistent|cannot (open|find|connect)|can't (open|cd)`)
	writing     = regexp.MustCompile(`(?i)creat|\btouch\b|\bmkdir\b|\bwrit|\btee\b|cannot (remove|move)`)
	unreachable = regexp.MustCompile(`(?i)connection refused|ECONNREFUSED|network is unreachable|ENETUNREACH|(couldn't|failed to|cannot|could not) connect|resolve host|ENOTFOUND|EAI_AGAIN|name resolution`)

	quotedPath = regexp.MustCompile("['\"`‘]([^'\"`’]+)['\"`’]")
	barePath   = regexp.MustCompile(`(?:^|[\s=(]|unix://)((?:/|\.\./|~/|\.git/)[^\s:'"‘’` + "`" + `,;()]+)`)
	createdRaw = regexp.MustCompile(`(?:cannot create|: line \d+:|open) ([^\s:'"‘]+):`)
	hostPort   = regexp.MustCompile(`(localhost|\d+\.\d+\.\d+\.\d+|[a-z0-9.-]+\.[a-z]{2,})[")]*(?::|,? port |/)(\d{2,5})\b`)
	hostName   = regexp.MustCompile(`(?i)(?:resolve host(?:name)?:?|ENOTFOUND|EAI_AGAIN|lookup) ([a-z0-9.-]+\.[a-z]{2,})`)
)

// infer returns the likely denials in the last lines of a failed task's output.
func (s Scene) infer(errors string) (denials []events.Denial) {
	for line := range strings.Lines(wire.Plain([]byte(errors))) {
		if unreachable.MatchString(line) {
			if m := hostPort.FindStringSubmatch(line); m != nil {
				denials = append(denials, s.network(m[1]+":"+m[2], true))
			} else if m := hostName.FindStringSubmatch(line); m != nil {
				denials = append(denials, s.network(m[1], true))
			}
		}
		if readOnly.MatchString(line) || forbidden.MatchString(line) || absent.MatchString(line) {
			for _, path := range s.paths(line) {
				if d, ok := s.file(path, line); ok {
					denials = append(denials, d)
				}
			}
		}
	}
	return slices.DeleteFunc(denials, func(d events.Denial) bool { return d.Kind == "network" && d.Grant == "" })
}

func (s Scene) paths(line string) (paths []string) {
	for _, pattern := range []*regexp.Regexp{quotedPath, createdRaw, barePath} {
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
func (s Scene) file(path, line string) (events.Denial, bool) {
	inside := func(dir string) bool { return tree.Within(dir, path) }
	grants := s.Requested.Grants
	write := readOnly.MatchString(line) || writing.MatchString(line)
	shown, writable := s.access(path)
	refused := write && (readOnly.MatchString(line) || forbidden.MatchString(line))
	switch {
	case slices.ContainsFunc([]string{"/proc", "/dev", "/sys"}, inside):
	case inside(s.DataDir):
		return events.Denial{Kind: "read", Target: path, Likely: true}, true
	case refused && slices.ContainsFunc(s.View.Pins, func(pin sandbox.Pin) bool { return pin.Path == path }):
		return events.Denial{Kind: "write", Target: path, Likely: true}, true
	case refused && !grants.GitWrite && slices.ContainsFunc(s.GitDirs, inside):
		return events.Denial{Kind: "git", Target: path, Likely: true, Grant: s.setting("git", `"write"`)}, true
	case strings.HasSuffix(path, ".sock") && !inside(s.Root) && !slices.Contains(s.View.Sockets, path):
		return s.listing("sockets", path, grants.Sockets, s.name(path), true), true
	case write && !writable && (refused || !shown):
		entry := filepath.Dir(path)
		if strings.Contains(line, "mkdir") || strings.Contains(line, "create directory") || tree.Within(entry, s.Root) || tree.Within(entry, s.Home) {
			entry = path // Its folder would be far more than the task asked for.
		}
		return s.listing("write", path, grants.Write, s.name(entry), true), true
	case !shown && !tree.Within(path, s.Root) && !tree.Within(path, s.Home):
		return s.listing("read", path, grants.Read, s.name(path), true), true
	}
	return events.Denial{}, false
}

// access returns whether the view shows the host's own file at a path, and lets it be written.
func (s Scene) access(path string) (shown, writable bool) {
	deepest := -1
	for _, m := range s.View.Mounts {
		if tree.Within(m.Path, path) && len(m.Path) >= deepest {
			shown = m.Source == "" || m.Path == s.Root
			deepest, writable = len(m.Path), m.Writable && shown
		}
	}
	system := slices.ContainsFunc(sandbox.SystemFolders(), func(dir string) bool { return tree.Within(dir, path) })
	return shown || deepest < 0 && system, writable
}

// name returns a path as runclerk.toml would best have it.
func (s Scene) name(path string) string {
	if parent := filepath.Dir(s.Root); tree.Within(parent, path) && !tree.Within(parent, s.Home) {
		if relative, err := filepath.Rel(s.Root, path); err == nil {
			return relative
		}
	}
	if s.Home != "" && tree.Within(s.Home, path) {
		return "~" + strings.TrimPrefix(path, s.Home)
	}
	return path
}
