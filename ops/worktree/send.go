// Package worktree connects a person's working trees to a team server: it sends each as a snapshot,
// and brings back what a remote task changed. In the data directory it keeps a cache of each tree,
// where each execution's changes belong, and the files that those replaced. It runs none of a
// project's code, and takes no worker's word for which files may be changed.
package worktree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
	"github.com/runclerk/runclerk/workers/gitconfig"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Trees implements [client.Files].
type Trees struct {
	Dir datadir.Dir

	mu       sync.Mutex // one scan or merge at a time
	trees    map[string]*sentTree
	sentries files.Sentries
}

// A sentTree is what is remembered of a working tree that was sent.
type sentTree struct {
	snapshot.Tree
	git   *workspace.GitState // nil until it is sent again
	roots []string            // of its repository, if that has no remote
}

// A localTree is a working tree with its runclerk.toml.
type localTree struct {
	workspace.Place
	file *policy.File
}

func (t *Trees) locate(source wire.Source) (p localTree, err error) {
	watch := new(files.Watch)
	if p.Place, err = workspace.Locate(watch, source, files.Real(string(t.Dir)), builtin.Runners().IsRoot); err != nil {
		return p, err
	}
	content, _, err := watch.Read(filepath.Join(p.Root, wire.PolicyFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	p.file, err = policy.ParseFile(content)
	return p, err
}

// Send implements [client.Files].
func (t *Trees) Send(ctx context.Context, c *client.Client, local wire.Source) (wire.Source, error) {
	p, err := t.locate(local)
	if err != nil {
		return local, err
	}
	remote := wire.Source{Dir: p.Root, Env: local.Env, Safe: local.Safe, ForShell: local.ForShell}
	if remote.Project, err = p.name(); err != nil {
		return local, err
	}
	if justfile := local.Env.Expand(cmp.Or(local.Justfile, local.Env["TASK_MCP_JUSTFILE"])); justfile != "" {
		remote.Justfile = strings.TrimPrefix(filepath.Clean(justfile), p.Root+"/")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot.Sweep(p.Root)
	known := t.tree(p)
	files := &known.Tree
	naming := sync.OnceValue(func() *wire.Naming { return p.naming(ctx, known.roots) })
	var background sync.WaitGroup
	background.Go(func() { remote.Naming = naming() })
	background.Go(func() { remote.Git = p.gitState(ctx, known.git) })
	background.Go(func() { _, _ = c.Connect(ctx) }) // The first call meets the same error.
	for range 3 {
		err = t.scan(ctx, p, files)
		if err == nil {
			err = files.Send(ctx, blobsOf(c, remote.Project, naming()))
		}
		if !snapshot.Changed(err) {
			break
		}
	}
	background.Wait()
	known.roots = remote.Naming.Origin.Roots
	remote.Snapshot, remote.Unsent = files.Root.String(), unsent(files, builtin.Runners())
	if err == nil {
		remote.Modes = files.Modes()
	}
	return remote, err
}

// blobsOf says in each offer whose files these are.
func blobsOf(c *client.Client, project string, naming *wire.Naming) transfer.Server {
	server := c.Blobs(project)
	offer := server.Offer
	server.Offer = func(ctx context.Context, o wire.Offer) (wire.Lacking, error) {
		o.Naming = naming
		return offer(ctx, o)
	}
	return server
}

func (t *Trees) cachePath(root string) string {
	return filepath.Join(t.Dir.Path(datadir.Trees), events.Hash([]byte(root))[:24])
}

// tree returns what is remembered of a working tree. Setting up a watch on git's state costs more than
// asking git once, so it is done only on the second call, which a single CLI command rarely makes.
func (t *Trees) tree(p localTree) *sentTree {
	known := t.trees[p.Root]
	if known == nil {
		if t.trees == nil {
			t.trees = map[string]*sentTree{}
		}
		known = &sentTree{Tree: snapshot.Tree{Path: p.Root}}
		t.trees[p.Root] = known
	} else if known.git == nil || known.git.Repo != p.Repo {
		top := p
		top.Root = p.Repo.Top
		// The git that it runs has this process's environment.
		known.git = &workspace.GitState{Repo: p.Repo, Git: top.git, Settings: p.gitSettings().Digest, Sentries: &t.sentries}
	}
	return known
}

func (t *Trees) scan(ctx context.Context, p localTree, files *snapshot.Tree) error {
	first := files.Root == wire.Digest{}
	var loading sync.WaitGroup
	if first {
		loading.Go(func() {
			cache, _ := os.ReadFile(t.cachePath(p.Root)) // With none, every file is read.
			files.UseCache(cache)
		})
	}
	paths, err := p.paths(ctx)
	loading.Wait()
	if err != nil {
		return err
	}
	changed, err := files.Scan(ctx, paths)
	if err != nil || !changed || !first {
		return err
	}
	// It is only a cache: it needs no fsync, and a torn one cannot be decoded.
	cache, err := files.Cache()
	if err == nil && os.MkdirAll(t.Dir.Path(datadir.Trees), 0o700) == nil {
		beside := t.cachePath(p.Root) + "." + events.NewID()
		if os.WriteFile(beside, cache, 0o600) != nil || os.Rename(beside, t.cachePath(p.Root)) != nil {
			os.Remove(beside)
		}
	}
	return nil
}

func (p localTree) paths(ctx context.Context) ([]string, error) {
	root, err := os.OpenRoot(p.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Outside a repository, .gitignore still says what must not leave this machine.
	git := p.git
	if p.Repo.Top == "" {
		empty, err := os.MkdirTemp("", "runclerk-git")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(empty)
		if err := workspace.EmptyRepo(empty); err != nil {
			return nil, err
		}
		git = func(ctx context.Context, dir string, args ...string) ([]byte, error) {
			if dir == "." {
				args = append([]string{"--git-dir", empty, "--work-tree", "."}, args...)
			}
			return p.git(ctx, dir, args...)
		}
	}
	return files.Paths(ctx, root, git, append([]string{wire.PolicyFile}, p.file.Include...))
}

// git runs the person's own git, so that their own ignore rules count too.
func (p localTree) git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = filepath.Join(p.Root, dir), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("git is needed to tell which files of %s to send: %w %s", p.Root, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

func (p localTree) gitSettings() *gitconfig.Reader {
	return &gitconfig.Reader{Env: wire.Forwarded(os.LookupEnv), Place: p.Place, Program: func() string { return "git" }}
}

func (p localTree) gitState(ctx context.Context, watched *workspace.GitState) events.Git {
	switch {
	case p.Repo.Top == "":
		return events.Git{}
	case watched != nil:
		return watched.Get(ctx)
	}
	return workspace.GitStatus(ctx, p.git)
}
