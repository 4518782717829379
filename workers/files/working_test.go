package files

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
)

func openRoot(t *testing.T, dir string) *os.Root {
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	odd := []string{"? query", "-dash", "é ü", "new\nline", "tab\there", "a 160000 b", `"quoted"`, "[x]*"}
	want := []string{".env", ".gitignore", "nested/file", "sub/.gitignore", "sub/tracked", "sub/untracked"}
	all := fixture.Files{".gitignore": "build/\n.env\n", ".env": "", "build/out": "", "sub/tracked": "", "sub/.gitignore": "junk\n", "sub/junk": ""}
	later := fixture.Files{"sub/untracked": "", "nested/file": ""}
	for _, name := range odd {
		all[name], later[name+"2"] = "", ""
		want = append(want, name, name+"2")
	}
	fixture.Write(t, dir, all)
	for _, repo := range []string{filepath.Join(dir, "sub"), dir} {
		fixture.Git(t, repo, "init", "-q")
		fixture.Git(t, repo, "add", "-A")
		fixture.Git(t, repo, "commit", "-qm", "one")
	}
	fixture.Write(t, dir, later)
	fixture.Git(t, filepath.Join(dir, "nested"), "init", "-q")
	git := func(_ context.Context, in string, args ...string) ([]byte, error) {
		return []byte(fixture.Git(t, filepath.Join(dir, in), args...)), nil
	}

	slices.Sort(want)
	if got, err := Paths(t.Context(), openRoot(t, dir), git, []string{"./.e*", "../*"}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
	want = append(want, "build/out", "sub/junk")
	slices.Sort(want)
	if got, err := Paths(t.Context(), openRoot(t, dir), nil, nil); err != nil || !slices.Equal(got, want) {
		t.Errorf("with no git, got %q, %v", got, err)
	}
}

func TestCopyKeepsKindsAndContent(t *testing.T) {
	from, to := t.TempDir(), openRoot(t, t.TempDir())
	fixture.Write(t, from, fixture.Files{"a/b/run": "#!/bin/sh", "c/plain": "text", "other": ""})
	must(t, os.Symlink("/outside", filepath.Join(from, "c/link")))
	must(t, Copy(t.Context(), from, to.Name(), "a", "a/b/run", "c/*", "c/plain/below", "deleted"))
	paths, err := Paths(t.Context(), to, nil, nil)
	must(t, err)
	var copied []events.File
	for _, path := range paths {
		file, reader, err := Open(to, path)
		must(t, err)
		content, err := io.ReadAll(reader)
		must(t, err)
		reader.Close()
		file.Digest = events.Hash(content)
		copied = append(copied, file)
	}
	want := []events.File{
		{Path: "a/b/run", Digest: events.Hash([]byte("#!/bin/sh")), Executable: true},
		{Path: "c/link", Digest: events.Hash([]byte("/outside")), Symlink: true},
		{Path: "c/plain", Digest: events.Hash([]byte("text"))},
	}
	if !slices.Equal(copied, want) {
		t.Errorf("copied %+v", copied)
	}
	for _, path := range []string{"../escape", "c/link/escape", "c/plain"} {
		if Create(to, events.File{Path: path}, strings.NewReader("")) == nil {
			t.Errorf("%s was created", path)
		}
	}
}

func TestWithinComparesWholeElements(t *testing.T) {
	if !Within("/", "/a") || !Within("/a", "/a") || !Within("/a", "/a/b") || Within("/a", "/ab") || Within("/a/b", "/a") {
		t.Error("a prefix counts as a folder, or a folder does not")
	}
}
