package mise

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// incoming is the name of a folder that is being copied in. mise passes over hidden names.
const incoming = ".runclerk-incoming"

// publish moves the requested version into the store, and returns zero if the staging store has no new one. The
// installer has ended, and nothing that it wrote is trusted.
func (s *staging) publish(ctx context.Context, id identity, request string) (Installed, error) {
	version, err := s.newVersion(id, request)
	if err != nil || version == "" {
		return Installed{}, err
	}
	dir := filepath.Join(s.store, "installs", id.folder)
	// The plugin goes first, since the version is of no use without it.
	moves := [][2]string{{s.staged("installs", id.folder, version), filepath.Join(dir, version)}}
	if plugin := s.staged("plugins", id.folder); id.hasPlugin() && s.isNew(plugin) {
		moves = slices.Insert(moves, 0, [2]string{plugin, filepath.Join(s.store, "plugins", id.folder)})
	}
	for _, move := range moves {
		if err := s.vet(ctx, id, move[0]); err != nil {
			return Installed{}, err
		}
	}
	if err := errors.Join(markNewStore(s.store), os.MkdirAll(dir, 0o755)); err != nil {
		return Installed{}, err
	}
	// One lock for the store is enough: publishing is mostly a rename.
	lock, err := lockDir(s.store, 0)
	if err != nil {
		return Installed{}, err
	}
	defer lock.Close()
	if err := claim(dir, id.manifest); err != nil {
		return Installed{}, err
	}
	for _, move := range moves {
		if err := moveIn(move[0], move[1]); err != nil {
			return Installed{}, fmt.Errorf("moving %s into mise's store: %w", id.Short, err)
		}
	}
	// A shell with mise activated notices new tools by this time.
	_ = os.Chtimes(s.store, time.Time{}, time.Now())
	return Installed{Version: version, Path: filepath.Join(dir, version)}, s.link(id, version, request)
}

// isNew reports whether path is a folder that the installer made, reached through no symlink.
func (s *staging) isNew(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && !s.mirrored[path] && files.Real(path) == path
}

// newVersion returns the one new version that answers the request, or "".
func (s *staging) newVersion(id identity, request string) (string, error) {
	dir := s.staged("installs", id.folder)
	if s.isNew(filepath.Join(dir, request)) && filepath.Base(request) == request {
		return request, nil
	}
	entries, _ := os.ReadDir(dir)
	var found []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if s.mirrored[path] || !answers(entry.Name(), request) {
			continue
		}
		if target, _ := os.Readlink(path); filepath.IsAbs(target) {
			return "", refuse(id, "keeps its files outside its folder in mise's store")
		}
		if s.isNew(path) {
			found = append(found, entry.Name())
		}
	}
	if len(found) > 1 {
		return "", refuse(id, fmt.Sprintf("left %d versions where one was asked for", len(found)))
	}
	return cmp.Or(found...), nil
}

func refuse(id identity, why string) error {
	return wire.Errorf(wire.InvalidTool, "the installer of %s %s, so nothing was installed: if you trust it, run `mise install` yourself", id.Short, why)
}

// vet removes unsafe permissions and special files from a folder, and refuses one that would break if it were moved.
func (s *staging) vet(ctx context.Context, id identity, dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		switch mode := info.Mode().Perm() &^ 0o022; entry.Type() {
		case fs.ModeSymlink:
		case fs.ModeDir:
			return os.Chmod(path, mode|0o700)
		case 0:
			if err := os.Chmod(path, mode|0o400); err != nil { // without setuid and setgid
				return err
			}
		default:
			return os.Remove(path) // a socket or a FIFO
		}
		if !s.backend.RemapsPaths && mentions(path, s.staged()) {
			return refuse(id, "builds its path into its files, which only the full sandbox level can stage")
		}
		return nil
	})
}

// mentions reports whether a file's content, or a symlink's target, holds text.
func mentions(path, text string) bool {
	if target, err := os.Readlink(path); err == nil {
		return strings.Contains(target, text)
	}
	content, _ := os.ReadFile(path)
	return bytes.Contains(content, []byte(text))
}

// claim writes a tool's manifest unless it has one. Two names can map to one folder, as npm:a-b
// and npm:@a/b do, and neither may add versions to the other.
func claim(dir string, m manifest) error {
	path := filepath.Join(dir, manifestFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return writeTOML(path, m)
	}
	var owner manifest
	if err == nil && toml.Unmarshal(text, &owner) == nil && owner.Short != "" && owner.Short != m.Short {
		return wire.Errorf(wire.Conflict, "mise would keep %s in %s, which holds %s: uninstall that first", m.Short, dir, owner.Short)
	}
	return err
}

// moveIn makes a folder appear whole at a path, unless another install has put one there.
func moveIn(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return nil
	}
	parent := filepath.Dir(to)
	temp := filepath.Join(parent, incoming)
	if err := errors.Join(os.MkdirAll(parent, 0o755), files.RemoveAll(temp)); err != nil {
		return err
	}
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	defer files.RemoveAll(temp) //nolint:errcheck // The next install tries again.
	if err := os.CopyFS(temp, os.DirFS(from)); err != nil {
		return err
	}
	return os.Rename(temp, to)
}

// link copies the links, such as "22" and "latest", that mise pointed at the new version into the store. A link only
// ever moves to a higher version, whatever the installer did and in whichever order two installs end.
func (s *staging) link(id identity, version, request string) error {
	staged, dir := s.staged("installs", id.folder), filepath.Join(s.store, "installs", id.folder)
	entries, err := os.ReadDir(staged)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if target, _ := os.Readlink(filepath.Join(staged, name)); target != "./"+version || name != request && !standsFor(name, version) {
			continue
		}
		if _, missing := os.Stat(path); missing == nil {
			if current, _ := os.Readlink(path); !strings.HasPrefix(current, "./") || compareVersions(current, version) >= 0 {
				continue
			}
		}
		err = errors.Join(err, renameio.Symlink("./"+version, path))
	}
	return err
}
