package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// An Exact names what a person approves of a local project: its tree, with its config even where
// git ignores that, and the commit and settings that git would give a task.
type Exact struct {
	Place
	Git     files.Git // runs in the root; nil if there is no repository
	Include []string
	Config  []string // paths within the root
	// Settings are those of Config that hold a person's own values, such as dotenv files.
	Settings []string
	Commit   string
}

// A State is what an [Exact] names, at one moment.
type State struct {
	Tree       wire.Digest
	Repository string // the digest of the commit and of git's settings; not empty, even with no repository
}

// A Copy is a private copy of a project. Its git folder shares the original's objects, which are named by their
// content, and has its own copy of every file that can change.
type Copy struct {
	Tree, Git string // Git is empty if there is no repository
}

// State returns the project's state now.
func (e Exact) State(ctx context.Context) (State, error) {
	scanned, err := e.scan(ctx)
	if err != nil {
		return State{}, err
	}
	return e.stateOf(scanned, e.Repo.Common)
}

// Copy copies the project into an empty folder, and returns the state of the copy.
// objects is where the copy's git folder will find the real one's objects.
func (e Exact) Copy(ctx context.Context, dir, objects string) (Copy, State, error) {
	c := Copy{Tree: filepath.Join(dir, "tree")}
	scanned, err := e.scan(ctx)
	if err != nil {
		return c, State{}, err
	}
	if err := os.Mkdir(c.Tree, 0o755); err != nil {
		return c, State{}, err
	}
	if err := scanned.CopyTo(ctx, c.Tree); err != nil {
		return c, State{}, e.treeError(err)
	}
	if e.Repo != (Repo{}) {
		c.Git = filepath.Join(c.Tree, ".git")
		if e.Root != e.Repo.Top {
			c.Git = filepath.Join(dir, ".git")
		}
		if err := e.copyRepository(ctx, c.Git, objects); err != nil {
			return c, State{}, fmt.Errorf("copying the repository of %s: %w", e.Root, err)
		}
	}
	state, err := e.stateOf(scanned, c.Git)
	return c, state, err
}

func (e Exact) copyRepository(ctx context.Context, to, objects string) error {
	for _, folder := range []string{"refs", "objects/info"} {
		if err := os.MkdirAll(filepath.Join(to, folder), 0o755); err != nil {
			return err
		}
	}
	if err := files.Copy(ctx, e.Repo.Common, to, "config", "packed-refs", "refs", "reftable", "shallow", "info/exclude"); err != nil {
		return err
	}
	if err := files.Copy(ctx, e.Repo.Dir, to, "HEAD", "index", "sharedindex.*"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, "objects/info/alternates"), []byte(objects+"\n"), 0o644)
}

// scan reads the project's tree, however large that is.
func (e Exact) scan(ctx context.Context) (*snapshot.Tree, error) {
	paths, err := e.paths(ctx, e.Include)
	if err != nil {
		return nil, err
	}
	scanned := &snapshot.Tree{Path: e.Root}
	if err := scanned.ScanUnlimited(ctx, withLinkTargets(e.Root, slices.Concat(paths, e.Config))); err != nil {
		return nil, e.treeError(err)
	}
	return scanned, nil
}

// paths returns the sorted paths that git tracks or does not ignore, and those that some patterns match.
func (e Exact) paths(ctx context.Context, include []string) ([]string, error) {
	root, err := os.OpenRoot(e.Root)
	if err != nil {
		return nil, e.treeError(err)
	}
	defer root.Close()
	paths, err := files.Paths(ctx, root, e.Git, include)
	if err != nil {
		return nil, e.treeError(err)
	}
	return paths, nil
}

// withLinkTargets completes the paths that lead through symlinks to another folder of the project.
// A scan follows no symlink, so this adds the file's real path and every link on the way.
func withLinkTargets(root string, paths []string) []string {
	root = files.Real(root)
	var added []string
	add := func(abs string) {
		if files.Within(root, abs) && abs != root {
			added = append(added, abs[len(root)+1:])
		}
	}
	realDirs := map[string]string{}
	for _, file := range paths {
		dir := filepath.Join(root, path.Dir(file))
		if realDirs[dir] == "" {
			realDirs[dir] = files.Resolve(dir, func(string, string) {}, add)
		}
		if realDirs[dir] != dir {
			add(filepath.Join(realDirs[dir], path.Base(file)))
		}
	}
	return append(paths, added...)
}

func (e Exact) treeError(err error) error {
	if snapshot.Changed(err) {
		return wire.Errorf(wire.Conflict, "the working tree of %s changed while it was read (%v): ask again once nothing writes to it", e.Root, err)
	}
	return fmt.Errorf("reading the working tree of %s: %w", e.Root, err)
}

// stateOf joins a tree to the commit and to the settings in a git folder. It leaves out the refs,
// which move with every background fetch and would void an approval for nothing.
func (e Exact) stateOf(scanned *snapshot.Tree, gitFolder string) (State, error) {
	var settings []byte
	if e.Repo != (Repo{}) {
		var err error
		settings, err = readFile(gitFolder, "config", files.MaxFileBytes)
		if err != nil && !errors.Is(err, files.ErrNoFile) {
			return State{}, fmt.Errorf("reading the repository of %s: %w", e.Root, err)
		}
	}
	return State{Tree: scanned.Root, Repository: events.Hash([]byte(e.Commit + " " + events.Hash(settings)))}, nil
}

var errTooLong = errors.New("it is too long")

// readFile returns the content of a file below a folder, or the target of a symlink.
func readFile(dir, name string, maxBytes int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	_, file, err := files.Open(root, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if int64(len(content)) > maxBytes {
		return nil, fmt.Errorf("%s: %w", name, errTooLong)
	}
	return content, err
}
