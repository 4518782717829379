package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// An Exact names the state of a project that a person approves: its working tree, its config even
// where git ignores that, and the commit and settings that git would give a task.
type Exact struct {
	Place
	Git     tree.Git // runs in the root; nil if there is no repository
	Include []string
	Config  []string // paths within the root
	Commit  string
}

// A Copy is a project that nothing else can reach. Its git folder borrows the objects of the real
// one, which are named by their content, and has its own of all that can change.
type Copy struct {
	Tree, Git string // Git is empty if there is no repository
}

// Digest returns the digest of the state now.
func (e Exact) Digest(ctx context.Context) (string, error) { return e.read(ctx, nil, nil) }

// Store sends the files to the server as a snapshot, for a person to review. It reads each file once
// for both results, so the snapshot has exactly the bytes that the digest covers.
func (e Exact) Store(ctx context.Context, to snapshot.Server) (root wire.Digest, digest string, err error) {
	dir, err := os.OpenRoot(e.Root)
	if err != nil {
		return root, "", err
	}
	defer dir.Close()
	if err := e.checkSize(ctx, dir); err != nil {
		return root, "", err
	}
	files := snapshot.Files{}
	digest, err = e.read(ctx, func(f events.File, content io.Reader) (err error) {
		files[f.Path], err = snapshot.NewEntry(snapshot.KindOf(f), content, nil)
		return err
	}, nil)
	if err != nil {
		return root, "", err
	}
	root, err = files.Send(ctx, to, func(path string) (io.ReadCloser, error) {
		_, content, err := tree.Open(dir, path)
		return content, err
	})
	if snapshot.Changed(err) || errors.Is(err, tree.ErrNoFile) {
		err = wire.Errorf(wire.Conflict, "the working tree of %s changed while it was stored for review (%v): ask again once nothing writes to it", e.Root, err)
	}
	return root, digest, err
}

// checkSize refuses a tree that is too large for a snapshot, before any of it is read.
func (e Exact) checkSize(ctx context.Context, dir *os.Root) error {
	paths, err := tree.Paths(ctx, dir, e.Git, e.Include)
	if err != nil {
		return fmt.Errorf("reading the working tree of %s: %w", e.Root, err)
	}
	sizes := snapshot.Files{}
	for _, path := range paths {
		if info, err := dir.Lstat(path); err == nil {
			sizes[path] = snapshot.Entry{Size: info.Size()}
		}
	}
	if err := sizes.CheckSize(e.Root); err != nil {
		return wire.Errorf(wire.LimitExceeded, "this needs approval, so its files must be stored for review, but %v", err)
	}
	return nil
}

// Copy copies the project into an empty folder. The digest is of the bytes that were copied.
// objects is where the copy's git folder will find the real one's objects.
func (e Exact) Copy(ctx context.Context, dir, objects string) (c Copy, digest string, err error) {
	c.Tree = filepath.Join(dir, "tree")
	if e.Repo != (Repo{}) {
		c.Git = filepath.Join(c.Tree, ".git")
		if e.Root != e.Repo.Top {
			c.Git = filepath.Join(dir, ".git")
		}
	}
	out, err := os.OpenRoot(dir)
	if err != nil {
		return c, "", err
	}
	defer out.Close()
	into := func(folder string) func(events.File, io.Reader) error {
		return func(f events.File, content io.Reader) error {
			f.Path = filepath.Join(folder[len(dir)+1:], f.Path)
			return tree.Create(out, f, content)
		}
	}
	if err := os.Mkdir(c.Tree, 0o755); err != nil {
		return c, "", err
	}
	if c.Git == "" {
		digest, err = e.read(ctx, into(c.Tree), nil)
		return c, digest, err
	}
	if digest, err = e.read(ctx, into(c.Tree), into(c.Git)); err != nil {
		return c, "", err
	}
	for _, folder := range []string{"refs", "objects/info"} {
		if err := os.MkdirAll(filepath.Join(c.Git, folder), 0o755); err != nil {
			return c, "", err
		}
	}
	return c, digest, os.WriteFile(filepath.Join(c.Git, "objects/info/alternates"), []byte(objects+"\n"), 0o644)
}

func (e Exact) read(ctx context.Context, keepTree, keepGit func(events.File, io.Reader) error) (string, error) {
	files, err := scan(ctx, e.Root, e.Git, e.Include, e.Config, keepTree)
	if err != nil {
		return "", fmt.Errorf("reading the working tree of %s: %w", e.Root, err)
	}
	if e.Repo == (Repo{}) {
		return tree.Digest(files), nil
	}
	noListing := func(context.Context, string, ...string) ([]byte, error) { return nil, nil }
	shared, err := scan(ctx, e.Repo.Common, noListing, []string{"config", "packed-refs", "refs", "reftable", "shallow", "info/exclude"}, nil, keepGit)
	if err == nil {
		_, err = scan(ctx, e.Repo.Dir, noListing, []string{"HEAD", "index", "sharedindex.*"}, nil, keepGit)
	}
	if err != nil {
		return "", fmt.Errorf("reading the repository of %s: %w", e.Root, err)
	}
	// Other refs move with every background fetch, and would void an approval for nothing.
	if i := slices.IndexFunc(shared, func(f events.File) bool { return f.Path == "config" }); i >= 0 {
		files = append(files, events.File{Path: ".git/config", Digest: shared[i].Digest})
	}
	return tree.Digest(append(files, events.File{Path: ".git/HEAD", Digest: e.Commit})), nil
}

func scan(ctx context.Context, dir string, git tree.Git, include, also []string, keep func(events.File, io.Reader) error) ([]events.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	paths, err := tree.Paths(ctx, root, git, include)
	if err != nil {
		return nil, err
	}
	paths = slices.Concat(paths, also)
	slices.Sort(paths)
	return tree.Scan(ctx, root, slices.Compact(paths), keep)
}
