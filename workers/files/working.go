package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/events"
)

// Git runs git in a folder of the working tree, and returns what it printed.
type Git func(ctx context.Context, dir string, args ...string) ([]byte, error)

// Paths returns the sorted paths of a working tree: the files that git tracks or does not ignore,
// those of submodules too, and whatever the include patterns match. It never walks an ignored
// folder. With no git, every file counts.
func Paths(ctx context.Context, root *os.Root, git Git, include []string) (paths []string, err error) {
	if git == nil {
		return addMatches(root, []string{"."}, nil)
	}
	paths, err = gitPaths(ctx, root, git, ".")
	if err != nil {
		return nil, err
	}
	return addMatches(root, include, paths)
}

// addMatches adds the files that some patterns match, and those in the folders that they match.
// The result is sorted, and has each path once.
func addMatches(root *os.Root, patterns, paths []string) ([]string, error) {
	for _, pattern := range patterns {
		matches, err := fs.Glob(root.FS(), path.Clean(pattern))
		if err != nil {
			return nil, fmt.Errorf("include = %q: %w", pattern, err)
		}
		for _, match := range matches {
			paths, err = walk(root, match, paths)
			if err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

func walk(root *os.Root, from string, paths []string) ([]string, error) {
	if info, err := root.Lstat(from); err != nil || !info.IsDir() {
		return append(paths, from), err
	}
	err := fs.WalkDir(root.FS(), from, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() != ".git" && !entry.IsDir():
			paths = append(paths, name)
		}
		return nil
	})
	return paths, err
}

func gitPaths(ctx context.Context, root *os.Root, git Git, dir string) (paths []string, err error) {
	out, err := git(ctx, dir, "ls-files", "-z", "--stage", "--others", "--exclude-standard", "-t")
	if err != nil {
		return nil, err
	}
	for line := range bytes.SplitSeq(bytes.TrimSuffix(out, []byte{0}), []byte{0}) {
		// An untracked file is "? NAME", and a tracked one "H MODE OBJECT STAGE<tab>NAME".
		name, untracked := strings.CutPrefix(string(line), "? ")
		repository := strings.HasSuffix(name, "/")
		if !untracked {
			var about string
			about, name, _ = strings.Cut(name, "\t")
			repository = strings.Contains(about, " 160000 ")
		}
		full := path.Join(dir, name)
		if !repository && name != "" {
			paths = append(paths, full)
		} else if _, err := root.Lstat(path.Join(full, ".git")); err == nil && full != dir {
			inner, err := gitPaths(ctx, root, git, full)
			if err != nil {
				return nil, err
			}
			paths = append(paths, inner...)
		}
	}
	return paths, nil
}

// ErrNoFile is the error for a path that holds neither a regular file nor a symlink.
var ErrNoFile = errors.New("not a file")

// Open returns a working tree's file without its digest, and its content: for a symlink, the target.
func Open(root *os.Root, name string) (events.File, io.ReadCloser, error) {
	file := events.File{Path: name}
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return file, nil, ErrNoFile
	case err != nil:
		return file, nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		file.Symlink = true
		return file, io.NopCloser(strings.NewReader(target)), err
	case !info.Mode().IsRegular():
		return file, nil, ErrNoFile
	}
	file.Executable = info.Mode()&0o100 != 0
	content, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file, content, err
}

// Copy copies the files that some patterns match, and all below the folders that they match, to the
// same paths in another folder. It keeps symlinks as they are, and skips what has just been removed.
func Copy(ctx context.Context, fromDir, toDir string, patterns ...string) error {
	from, err := os.OpenRoot(fromDir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(toDir)
	if err != nil {
		return err
	}
	defer to.Close()
	paths, err := addMatches(from, patterns, nil)
	if err != nil {
		return err
	}
	for _, name := range paths {
		file, content, err := Open(from, name)
		if errors.Is(err, ErrNoFile) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(Create(to, file, content), content.Close(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Create writes a file that does not exist yet, and its folders. It cannot reach outside the root.
func Create(root *os.Root, file events.File, content io.Reader) error {
	err := create(root, file, content)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := root.MkdirAll(path.Dir(file.Path), 0o755); err != nil {
		return err
	}
	return create(root, file, content)
}

// create reads nothing of the content if the file's folder is missing, so that it can be called again.
func create(root *os.Root, file events.File, content io.Reader) error {
	if file.Symlink {
		if _, err := root.Lstat(path.Dir(file.Path)); err != nil {
			return err
		}
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), file.Path)
	}
	mode := os.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	out, err := root.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}
