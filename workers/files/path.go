// Package files looks at files on this machine's disk, and notices cheaply when they change.
// It does not know what the files mean, and it runs no program itself. Front ends may import it.
package files

import (
	"os"
	"path/filepath"
	"strings"
)

// Within reports whether path is dir or lies below it, by whole elements. Both must be clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// Real resolves the symlinks in as much of a path as exists.
func Real(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(Real(dir), filepath.Base(path))
	}
	return path
}

// Resolve returns where an absolute path ends, as the kernel would find it. The path need not exist.
// It calls entering before it looks up each name, and following for each symlink.
func Resolve(path string, entering func(folder, name string), following func(link string)) string {
	const maxLinks = 40 // as in the kernel
	at, links := "/", 0
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		name, next := rest[0], filepath.Join(at, rest[0])
		rest = rest[1:]
		entering(at, name)
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		following(next)
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest, links = append(strings.Split(target, "/"), rest...), links+1
	}
	return at
}

// IsDir reports whether a path leads to a folder.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsExecutable reports whether a path leads to a regular file that someone may execute.
func IsExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
