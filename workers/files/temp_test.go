package files

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSessionTempDependsOnRealPathsAndTheName(t *testing.T) {
	data, root := t.TempDir(), t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(root, link); err != nil {
		t.Fatal(err)
	}
	path := SessionTemp(data, "one", root)
	if got := SessionTemp(data, "one", link); got != path {
		t.Errorf("through a symlink it is %s, not %s", got, path)
	}
	for _, other := range []string{SessionTemp(data, "two", root), SessionTemp(data, "one", data), SessionTemp(root, "one", root)} {
		if other == path {
			t.Errorf("two sessions share %s", path)
		}
	}
}

func TestMakeSessionTempKeepsFilesAndRefusesASymlink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "all", "one")
	if err := os.MkdirAll(filepath.Join(path, "early"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := MakeSessionTemp(path); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 || !IsDir(filepath.Join(path, "early")) {
		t.Errorf("got %v, %v", info, err)
	}
	link := filepath.Join(t.TempDir(), "all")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		t.Fatal(err)
	}
	if MakeSessionTemp(filepath.Join(link, "two")) == nil {
		t.Error("it followed a symlink")
	}
}
