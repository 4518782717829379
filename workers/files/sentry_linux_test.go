package files

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// largeTree has 60 folders and the root. It lies in memory, which a sentry believes whatever holds the temp folder.
func largeTree(t *testing.T, sentries *Sentries) (string, *Inventory) {
	root, err := os.MkdirTemp("/dev/shm", "sentry")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	files := fixture.Files{".git/HEAD": "", "build/out": "", "log": ""}
	for i := range 60 {
		files[fmt.Sprint(i, "/é f")] = ""
	}
	fixture.Write(t, root, files)
	inventory, err := TakeInventory(root, sentries, func(string) ([]string, error) { return []string{"build/", "log"}, nil })
	must(t, err)
	t.Cleanup(inventory.Close)
	if added, unchanged := inventory.Check(); !unchanged || len(added) > 0 {
		t.Fatalf("a new inventory has %q, %t", added, unchanged)
	}
	return root, inventory
}

func TestInventoryAnswersAlikeWithAndWithoutASentry(t *testing.T) {
	for name, tt := range map[string]struct {
		change    func() error
		added     []string
		unchanged bool
	}{
		"ignored files":      {func() error { return errors.Join(put("build/new", "x")(), replace("log")(), put(".git/index", "")()) }, nil, true},
		"a passing file":     {func() error { return errors.Join(put("1/temp", "")(), os.Remove("1/temp")) }, nil, true},
		"a new file":         {put("1/new", ""), []string{"1/new"}, true},
		"a new folder":       {put("1/a/b", ""), []string{"1/a/"}, true},
		"a file for build/":  {func() error { return errors.Join(os.RemoveAll("build"), put("build", "")()) }, []string{"build"}, true},
		"a folder moved off": {func() error { return errors.Join(os.Rename("1", "build/1"), put("1/é f", "")()) }, nil, false},
		"an edit":            {put("1/é f", "x"), nil, false},
		"a mode":             {func() error { return os.Chmod("1/é f", 0o755) }, nil, false},
		"new rules":          {put("1/.gitignore", "*"), []string{"1/.gitignore"}, false},
	} {
		for _, sentries := range []*Sentries{nil, {}} {
			t.Run(name, func(t *testing.T) {
				root, inventory := largeTree(t, sentries)
				t.Chdir(root)
				if (inventory.sentry != nil) != (sentries != nil) {
					t.Fatalf("the sentry is %v", inventory.sentry)
				}
				must(t, tt.change())
				if added, unchanged := inventory.Check(); unchanged != tt.unchanged || !slices.Equal(added, tt.added) {
					t.Errorf("got %q, %t", added, unchanged)
				}
			})
		}
	}
}

// inotifyUse returns what the kernel says that this process holds.
func inotifyUse(t *testing.T) (instances, watches int) {
	descriptors, err := os.ReadDir("/proc/self/fdinfo")
	must(t, err)
	for _, fd := range descriptors {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + fd.Name())
		if n := strings.Count(string(info), "inotify wd:"); n > 0 {
			instances, watches = instances+1, watches+n
		}
	}
	return instances, watches
}

func TestSentriesShareOneBudget(t *testing.T) {
	for _, sentries := range []*Sentries{{maxInstances: 2, maxWatches: 1000}, {maxInstances: 10, maxWatches: 150}} {
		t.Run("", func(t *testing.T) {
			firstRoot, first := largeTree(t, sentries)
			_, second := largeTree(t, sentries)
			lastRoot, last := largeTree(t, sentries)
			if instances, watches := inotifyUse(t); instances != 2 || watches != 2*61 || last.sentry != nil {
				t.Fatalf("three busy trees hold %d instances and %d watches", instances, watches)
			}
			must(t, put(lastRoot+"/1/new", "")())
			if added, _ := last.Check(); len(added) != 1 {
				t.Errorf("the tree with no sentry found %q", added)
			}

			first.sentry.lastUsed, last.retry = time.Now().Add(-idleSentry), time.Time{}
			last.Check()
			if instances, _ := inotifyUse(t); instances != 2 || last.sentry == nil || second.sentry.fd < 0 {
				t.Fatalf("the idle tree did not make room: there are %d instances", instances)
			}
			must(t, put(firstRoot+"/1/é f", "edited")())
			if _, unchanged := first.Check(); unchanged {
				t.Error("the tree that lost its sentry missed an edit")
			}
		})
	}
}
