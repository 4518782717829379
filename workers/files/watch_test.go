package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/e2e/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(name, content string) func() error {
	return func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644))
	}
}

func replace(name string) func() error {
	return func() error { return errors.Join(put("new", "one")(), os.Rename("new", name)) }
}

func TestWatchNoticesWhatItsAnswersRestOn(t *testing.T) {
	read := func(name string) func(*Watch) { return func(w *Watch) { _, _, _ = w.Read(name) } }
	listTOML := func(w *Watch) {
		_, _ = w.List("dir", func(name string) bool { return strings.HasSuffix(name, ".toml") })
	}
	relink := func() error { return errors.Join(os.Remove("link"), os.Symlink("still-nowhere", "link")) }
	for name, c := range map[string]struct {
		ask     func(*Watch)
		change  func() error
		noticed bool
	}{
		"an edit of equal size":     {read("dir/file"), put("dir/file", "two"), true},
		"the same bytes again":      {read("dir/file"), put("dir/file", "one"), false},
		"an equal file in place":    {read("dir/file"), replace("dir/file"), true},
		"a new mode":                {read("dir/file"), func() error { return os.Chmod("dir/file", 0o755) }, true},
		"a removal":                 {read("dir/file"), func() error { return os.Remove("dir/file") }, true},
		"a file that was missing":   {read("a/b/c"), put("a/b/c", ""), true},
		"a name that is listed":     {listTOML, put("dir/x.toml", ""), true},
		"a name that is not listed": {listTOML, put("dir/x.txt", ""), false},
		"an entry of a folder":      {func(w *Watch) { w.Kind("dir") }, put("dir/x", ""), false},
		"a file of known kind":      {func(w *Watch) { w.Kind("dir/file") }, put("dir/file", "longer"), true},
		"a dangling symlink":        {func(w *Watch) { w.Entry("link") }, relink, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, errors.Join(put("dir/file", "one")(), os.Symlink("nowhere", "link")))
			var w Watch
			c.ask(&w)
			if !w.Unchanged() {
				t.Fatal("it changed by itself")
			}
			must(t, c.change())
			if w.Unchanged() == c.noticed {
				t.Errorf("noticed should be %t", c.noticed)
			}
		})
	}
}

func TestWatchReadsOnlyRegularFilesOfBoundedSize(t *testing.T) {
	t.Chdir(t.TempDir())
	fixture.Write(t, ".", fixture.Files{"script": "#!/bin/sh", "large": ""})
	must(t, errors.Join(unix.Mkfifo("pipe", 0o644), os.Truncate("large", MaxFileBytes+1)))
	var w Watch
	if content, executable, err := w.Read("script"); string(content) != "#!/bin/sh" || !executable || err != nil {
		t.Errorf("got %q, %t, %v", content, executable, err)
	}
	if _, _, err := w.Read("missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for name, want := range map[string]string{"pipe": "not a regular file", "large": "16 MiB"} {
		if _, _, err := w.Read(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
