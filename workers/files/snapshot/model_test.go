package snapshot_test

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/orchestrator/store/blobs" //nolint:depguard // The model runs against the real store.
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// The seed makes a run repeatable. -rapid.seed and -rapid.checks give another, or a longer one.
func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "25")
	os.Exit(m.Run())
}

// A model is a tree: by path, a kind's letter and then the content.
type model map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(dir string) model {
	m := model{}
	must(0, filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(file, dir+"/"); {
		case err != nil || entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			m[name] = "l" + must(os.Readlink(file))
		case must(entry.Info()).Mode()&0o100 != 0:
			m[name] = "x" + string(must(os.ReadFile(file)))
		default:
			m[name] = "f" + string(must(os.ReadFile(file)))
		}
		return err
	}))
	return m
}

func (m model) paths() []string { return slices.Sorted(maps.Keys(m)) }

// edit changes a few paths. With so few names, files, folders and symlinks keep taking each other's place.
func edit(t *rapid.T, dir string, names ...string) {
	for range rapid.IntRange(0, 4).Draw(t, "edits") {
		file := dir
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(append(names, "a", "a b", "é")), 1, 3).Draw(t, "path") {
			if info, err := os.Lstat(file); err != nil || !info.IsDir() {
				must(0, os.RemoveAll(file))
				must(0, os.Mkdir(file, 0o755))
			}
			file = filepath.Join(file, name)
		}
		content := rapid.SampledFrom([]string{"", "one", "two", "..", "a"}).Draw(t, "content")
		action := rapid.SampledFrom([]string{"write", "write", "run", "link", "remove", "large"}).Draw(t, "action")
		if info, err := os.Lstat(file); action != "write" || err == nil && !info.Mode().IsRegular() {
			must(0, os.RemoveAll(file))
		}
		switch action {
		case "write", "run":
			must(0, os.WriteFile(file, []byte(content), map[string]os.FileMode{"write": 0o644, "run": 0o755}[action]))
		case "link":
			must(0, os.Symlink("./"+content, file))
		case "large":
			must(0, os.WriteFile(file, []byte(strings.Repeat("x", 1<<20)+content), 0o644))
		}
	}
}

// A lab is a project of its own in the real store.
type lab struct {
	*rapid.T
	server transfer.Server
	dir    string
}

func inLabs(t *testing.T, test func(lab)) {
	t.Parallel()
	store := must(blobs.Open(t.Context(), streamtest.Start(t), 1))
	payer := blobs.Payer{Quota: func(int64) int64 { return 1 << 40 }, Pinned: func(string) ([]wire.Digest, error) { return nil, nil }, Retention: time.Hour}
	rapid.Check(t, func(rt *rapid.T) {
		dir := must(os.MkdirTemp(t.TempDir(), ""))
		defer os.RemoveAll(dir)
		p := store.Project(dir)
		test(lab{rt, transfer.Server{
			Offer: func(ctx context.Context, o wire.Offer) (wire.Lacking, error) {
				lacking, err := p.Offer(ctx, payer, o.Root, o.Fresh)
				return wire.Lacking{Blobs: lacking}, err
			},
			Upload: func(ctx context.Context, u wire.Upload) (wire.None, error) {
				return wire.None{}, p.Upload(ctx, payer, u.Pack)
			},
			Get: func(ctx context.Context, f wire.Fetch) (wire.Bytes, error) {
				found, err := p.Fetch(ctx, f.Blobs)
				return tree.Pack(found), err
			},
		}, dir})
	})
}

func (l lab) tree() *snapshot.Tree { return &snapshot.Tree{Path: must(os.MkdirTemp(l.dir, ""))} }

func (l lab) send(scanned *snapshot.Tree) wire.Digest {
	must(scanned.Scan(l.Context(), read(scanned.Path).paths()))
	must(0, scanned.Send(l.Context(), l.server))
	return scanned.Root
}

func (l lab) copyOf(root wire.Digest) *snapshot.Tree {
	scanned := l.tree()
	must(0, scanned.Checkout(l.Context(), l.server, root, nil))
	return scanned
}

func (l lab) equal(got, want model) {
	short := cmp.Transformer("end", func(s string) [2]string { return [2]string{s[:1], s[max(0, len(s)-9):]} })
	if !maps.Equal(got, want) {
		l.Fatalf("has %q, and should have %q\n%s", got.paths(), want.paths(), cmp.Diff(got, want, cmp.FilterValues(func(a, b string) bool { return len(a)+len(b) > 99 }, short)))
	}
}

func TestACheckoutEqualsTheTreeThatWasSent(t *testing.T) {
	inLabs(t, func(l lab) {
		home, warm := l.tree(), l.tree()
		for range 5 {
			edit(l.T, home.Path)
			if rapid.Bool().Draw(l.T, "new process") {
				cache := must(home.Cache())
				home = &snapshot.Tree{Path: home.Path}
				home.UseCache(cache)
			}
			root := l.send(home)
			must(0, warm.Checkout(l.Context(), l.server, root, nil))
			l.equal(read(warm.Path), read(home.Path))
			if cold := (&snapshot.Tree{Path: home.Path}); l.send(cold) != root {
				l.Fatal("what was remembered changed the digest")
			}
		}
	})
}

// ignoring stands in for git, with the rule that whatever is named o is ignored.
func ignoring(dir string, calls *int) snapshot.Lister {
	return func(context.Context) (unignored, ignored []string, err error) {
		*calls++
		for file := range read(dir) {
			if before, _, inside := strings.Cut("/"+file, "/o/"); inside {
				ignored = append(ignored, (before + "/o/")[1:])
			} else if path.Base(file) == "o" {
				ignored = append(ignored, file)
			} else {
				unignored = append(unignored, file)
			}
		}
		return unignored, ignored, nil
	}
}

func TestARescanFindsAllThatIsNotIgnored(t *testing.T) {
	inLabs(t, func(l lab) {
		work, calls := l.tree(), 0
		edit(l.T, work.Path)
		work = l.copyOf(l.send(work))
		list := ignoring(work.Path, &calls)
		for range 5 {
			edit(l.T, work.Path, "o")
			must(work.Rescan(l.Context(), list))
			must(0, errors.Join(work.Send(l.Context(), l.server), work.Tidy()))
			want := read(work.Path)
			maps.DeleteFunc(want, func(file, _ string) bool { return strings.Contains("/"+file+"/", "/o/") })
			l.equal(read(l.copyOf(work.Root).Path), want)
			before, root := calls, work.Root
			must(work.Rescan(l.Context(), list))
			if calls != before || work.Root != root {
				l.Fatal("with nothing changed, it listed the files again or found a change")
			}
		}
	})
}
