package workspace

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// An Exact names the state of a project that a person approves: its working tree, its config even
// where git ignores that, and the commit and settings that git would give a task.
type Exact struct {
	Place
	Git     files.Git // runs in the root; nil if there is no repository
	Include []string
	Config  []string // paths within the root
	// Settings are those of Config that hold a person's own values, such as dotenv files.
	Settings []string
	Commit   string
}

// A Copy is a project that nothing else can reach. Its git folder borrows the objects of the real
// one, which are named by their content, and has its own of all that can change.
type Copy struct {
	Tree, Git string // Git is empty if there is no repository
}

// Digest returns the digest of the state now.
func (e Exact) Digest(ctx context.Context) (string, error) {
	_, digest, err := e.read(ctx, nil, nil)
	return digest, err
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
			return files.Create(out, f, content)
		}
	}
	if err := os.Mkdir(c.Tree, 0o755); err != nil {
		return c, "", err
	}
	if c.Git == "" {
		_, digest, err = e.read(ctx, into(c.Tree), nil)
		return c, digest, err
	}
	_, digest, err = e.read(ctx, into(c.Tree), into(c.Git))
	if err != nil {
		return c, "", err
	}
	for _, folder := range []string{"refs", "objects/info"} {
		if err := os.MkdirAll(filepath.Join(c.Git, folder), 0o755); err != nil {
			return c, "", err
		}
	}
	return c, digest, os.WriteFile(filepath.Join(c.Git, "objects/info/alternates"), []byte(objects+"\n"), 0o644)
}

// read returns the working tree's files, and the digest of the whole state.
func (e Exact) read(ctx context.Context, keepTree, keepGit func(events.File, io.Reader) error) (files []events.File, digest string, err error) {
	files, err = scan(ctx, e.Root, e.Git, e.Include, e.Config, keepTree)
	if err != nil {
		return nil, "", fmt.Errorf("reading the working tree of %s: %w", e.Root, err)
	}
	if e.Repo == (Repo{}) {
		return files, events.ConfigDigest(files), nil
	}
	noListing := func(context.Context, string, ...string) ([]byte, error) { return nil, nil }
	shared, err := scan(ctx, e.Repo.Common, noListing, []string{"config", "packed-refs", "refs", "reftable", "shallow", "info/exclude"}, nil, keepGit)
	if err == nil {
		_, err = scan(ctx, e.Repo.Dir, noListing, []string{"HEAD", "index", "sharedindex.*"}, nil, keepGit)
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the repository of %s: %w", e.Root, err)
	}
	repository := []events.File{{Path: ".git/HEAD", Digest: e.Commit}}
	// Other refs move with every background fetch, and would void an approval for nothing.
	if i := slices.IndexFunc(shared, func(f events.File) bool { return f.Path == "config" }); i >= 0 {
		repository = append(repository, events.File{Path: ".git/config", Digest: shared[i].Digest})
	}
	return files, events.ConfigDigest(slices.Concat(files, repository)), nil
}

func scan(ctx context.Context, dir string, git files.Git, include, also []string, keep func(events.File, io.Reader) error) ([]events.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	paths, err := files.Paths(ctx, root, git, include)
	if err != nil {
		return nil, err
	}
	paths = slices.Concat(paths, also)
	slices.Sort(paths)
	return files.Scan(ctx, root, slices.Compact(paths), keep)
}
