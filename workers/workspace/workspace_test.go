package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func commit(t *testing.T, dir string, files fixture.Files) {
	fixture.Write(t, dir, files)
	fixture.Git(t, dir, "init", "-q")
	fixture.Git(t, dir, "add", "-A")
	fixture.Git(t, dir, "commit", "-q", "--allow-empty", "-m", "a commit")
}

func gitIn(t *testing.T, top string, calls *int) files.Git {
	return func(_ context.Context, dir string, args ...string) ([]byte, error) {
		*calls++
		return []byte(fixture.Git(t, filepath.Join(top, dir), args...)), nil
	}
}

func locate(base, dir string) (Place, error) {
	source := wire.Source{Dir: filepath.Join(base, dir), Env: wire.Env{"HOME": base + "/home"}}
	return Locate(new(files.Watch), source, base+"/holder/data", func(w *files.Watch, dir string) bool {
		exists, _ := w.Kind(dir + "/justfile")
		return exists
	})
}

func TestLocate(t *testing.T) {
	base := files.Real(t.TempDir())
	commit(t, base+"/main", fixture.Files{"src/file": "", "part/justfile": ""})
	fixture.Git(t, base+"/main", "worktree", "add", "-q", "../linked")
	fixture.Git(t, base+"/main", "-c", "protocol.file.allow=always", "submodule", "add", "-q", base+"/main", "sub")
	fixture.Write(t, base, fixture.Files{
		"claims/.git": "gitdir: " + base + "/main/.git/worktrees/linked\n", "claims-main/.git": "gitdir: ../main/.git\n",
		"home/justfile": "", "home/plain/file": "", "holder/justfile": "",
	})
	must(t, os.Symlink("main", base+"/alias"))
	for dir, want := range map[string]string{ // root, project and common git folder
		"main/src":    "/main /main /main/.git",
		"alias/part":  "/main/part /main/part /main/.git",
		"linked":      "/linked /main /main/.git",
		"linked/part": "/linked/part /main/part /main/.git",
		"main/sub":    "/main/sub /main/sub /main/.git/modules/sub",
		"claims":      "/claims /claims ",
		"claims-main": "/claims-main /claims-main ",
	} {
		p, err := locate(base, dir)
		if got := strings.ReplaceAll(p.Root+" "+p.Project+" "+p.Repo.Common, base, ""); err != nil || got != want {
			t.Errorf("%s: got %q, %v", dir, got, err)
		}
	}
	for dir, want := range map[string]string{
		"home": "is your home", ".": "is your home", "home/plain": "no project root at", "holder": "data directory",
		"absent": "cannot be resolved", "main/src/file": "not a folder",
	} {
		if _, err := locate(base, dir); !wire.Is(err, wire.NoProject) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

func TestCopyIsTheApprovedState(t *testing.T) {
	base := files.Real(t.TempDir())
	commit(t, base+"/main", fixture.Files{".gitignore": "*.local\n", "code": "one"})
	fixture.Git(t, base+"/main", "worktree", "add", "-q", "../linked")
	for _, dir := range []string{"main", "linked"} {
		place, err := locate(base, dir)
		must(t, err)
		fixture.Write(t, place.Root, fixture.Files{"code": "edited", "config.local": "", "junk.local": ""})
		e := Exact{Place: place, Git: gitIn(t, place.Root, new(int)), Config: []string{"config.local"}}
		c, digest, err := e.Copy(t.Context(), t.TempDir(), place.Repo.Common+"/objects")
		must(t, err)
		if got := fixture.Git(t, c.Tree, "status", "--short", "--ignored"); got != "M code\n!! config.local" {
			t.Errorf("the copy's status is %q", got)
		}
		for _, edit := range []string{"junk.local", "config.local"} {
			fixture.Write(t, place.Root, fixture.Files{edit: "edited"})
			if now, err := e.State(t.Context()); err != nil || (now == digest) != (edit == "junk.local") {
				t.Errorf("after an edit to %s the digest went from %v to %v (%v)", edit, digest, now, err)
			}
		}
	}
}

func TestRemoveClearsReadOnlyCaches(t *testing.T) {
	caches := Caches(t.TempDir())
	fixture.Write(t, caches.Dir("/a"), fixture.Files{"mod/file": "12345"})
	fixture.Write(t, caches.Dir("/b"), fixture.Files{"file": "123"})
	must(t, errors.Join(os.Symlink(caches.Dir("/b"), caches.Dir("/a")+"/mod/link"), os.Chmod(caches.Dir("/a")+"/mod", 0o555)))
	before := Size(string(caches))
	must(t, files.RemoveAll(caches.Dir("/a")))
	if before != 8 || Size(string(caches)) != 3 {
		t.Errorf("the size went from %d to %d", before, Size(string(caches)))
	}
}

func TestNamesFile(t *testing.T) {
	for entry, want := range map[string]bool{"../a.txt": true, "../out": false, "..": false, "~/.cache": false, "../v1.2": false, "../conf.d/": false} {
		if NamesFile(entry) != want {
			t.Errorf("%s: want %t", entry, want)
		}
	}
}

func TestStateCoversAnIncludeBehindSymlinks(t *testing.T) {
	base := files.Real(t.TempDir())
	commit(t, base+"/main", fixture.Files{".gitignore": "build\ncurrent\nlatest\n", "build/tool": "one", "other/tool": "other"})
	must(t, os.Symlink("latest", base+"/main/current"))
	must(t, os.Symlink("build", base+"/main/latest"))
	place, err := locate(base, "main")
	must(t, err)
	e := Exact{Place: place, Git: gitIn(t, place.Root, new(int)), Include: []string{"current/tool"}}
	c, before, err := e.Copy(t.Context(), t.TempDir(), place.Repo.Common+"/objects")
	must(t, err)
	if got, err := os.ReadFile(c.Tree + "/current/tool"); err != nil || string(got) != "one" {
		t.Errorf("the copy has %q (%v)", got, err)
	}
	fixture.Write(t, place.Root, fixture.Files{"build/tool": "two"})
	if after, err := e.State(t.Context()); err != nil || after.Tree == before.Tree {
		t.Errorf("an edit left the tree at %s (%v)", after.Tree, err)
	}

	// Both folders are in the tree either way, so only the link in the middle tells them apart.
	e.Include = append(e.Include, "build/tool")
	before, err = e.State(t.Context())
	must(t, err)
	must(t, os.Remove(place.Root+"/latest"))
	must(t, os.Symlink("other", place.Root+"/latest"))
	if after, err := e.State(t.Context()); err != nil || after.Tree == before.Tree {
		t.Errorf("a link that leads elsewhere left the tree at %s (%v)", after.Tree, err)
	}
}
