package snapshot_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// byGit lists a folder as a worker does.
func byGit(t *testing.T, dir string) snapshot.Lister {
	repo := t.TempDir()
	sh(t, repo, "git init -q --bare")
	return func(context.Context) (unignored, ignored []string, _ error) {
		for line := range strings.SplitSeq(sh(t, dir, "git --git-dir "+repo+" --work-tree . status --porcelain -z -uall --ignored=matching"), "\x00") {
			if path, ok := strings.CutPrefix(line, "!! "); ok {
				ignored = append(ignored, path)
			} else if path, ok := strings.CutPrefix(line, "?? "); ok && !strings.HasSuffix(path, "/") {
				unignored = append(unignored, path)
			}
		}
		return unignored, ignored, nil
	}
}

// runIn runs a script in a checkout as a worker does, and returns what its snapshot leaves out.
func runIn(t *testing.T, work *snapshot.Tree, blobs memory, root wire.Digest, script string) []string {
	t.Helper()
	time.Sleep(30 * time.Millisecond) // File times are coarse, and must tell this run's files from the last one's.
	must(0, work.Checkout(t.Context(), blobs, root, nil))
	sh(t, work.Path, script)
	remarks, err := work.Rescan(t.Context(), byGit(t, work.Path))
	must(0, errors.Join(err, work.Tidy()))
	addTree(t, work, blobs)
	return remarks.LeftOut
}

// addTree stores the snapshot that a checkout holds.
func addTree(t *testing.T, work *snapshot.Tree, blobs memory) {
	only := t.TempDir()
	for _, file := range work.Paths() {
		sh(t, work.Path, "cp -a --parents "+display.Quote(file)+" "+only)
	}
	if blobs.add(t, only) != work.Root {
		t.Fatal("the checkout does not hold its snapshot")
	}
}

func TestAKeptCheckoutEqualsANewOne(t *testing.T) {
	const project = "printf 'build/\\n*.o\\n' > .gitignore; mkdir src build; echo a > src/a; echo b > src/b; echo kept > build/kept"
	const describe = `find . -name '*.o' -prune -o -printf '%p %y %m\n' | sort; find . -type f -links +1 -o -newermt tomorrow`
	for _, script := range []string{
		"chmod a-w src/a", "chmod u+s src/a", "chmod a-w src", "chmod 500 .", "chmod a-w build/kept build",
		"mkdir -p empty/too", "mkfifo src/pipe", "git init -q", "git init -q src", "git init -q other; touch other/file",
		"ln src/a a.o", "echo a > src/b; ln -f src/a src/b", "touch -d '1 year' src/a",
		"echo '*' > src/.gitignore; touch src/hidden", "echo hidden >> .gitignore; touch hidden",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			home, blobs := t.TempDir(), memory{}
			sh(t, home, project)
			root := blobs.add(t, home)
			work := blobs.checkout(t, root)
			want := sh(t, work.Path, describe)
			runIn(t, work, blobs, root, "true")
			runIn(t, work, blobs, root, script)
			must(0, work.Checkout(t.Context(), blobs, root, nil))
			if got := sh(t, work.Path, describe); got != want {
				t.Errorf("it has\n%s\nand a new one has\n%s", got, want)
			}
		})
	}
}

func TestOnlyWhatThisRunWroteIsInItsSnapshot(t *testing.T) {
	for _, who := range []string{"the person", "the task"} {
		home, blobs := t.TempDir(), memory{}
		sh(t, home, "echo dist/ > .gitignore")
		root := blobs.add(t, home)
		work := blobs.checkout(t, root)
		runIn(t, work, blobs, root, "mkdir dist; echo old > dist/old")
		runIn(t, work, blobs, root, "test -e dist/old")
		script := "mkdir -p dist; echo new > dist/new; echo > .gitignore"
		if who == "the person" {
			sh(t, home, "echo > .gitignore")
			root, script = blobs.add(t, home), "test ! -e dist; "+script
		}
		runIn(t, work, blobs, root, script)
		if want := []string{".gitignore", "dist/new"}; !slices.Equal(slices.Sorted(slices.Values(work.Paths())), want) || !slices.Equal(read(work.Path).paths(), want) {
			t.Errorf("after %s ceased to ignore dist, the snapshot has %q, and the checkout %q", who, work.Paths(), read(work.Path).paths())
		}
	}
}

func TestARescanNamesWhereAFileMayHaveGone(t *testing.T) {
	for script, want := range map[string]string{
		"gzip data/file":                  "data/file.gz",
		"mv data/file build/deep":         "build/deep/file",
		"mv data build":                   "build/data/",
		"cat data/* >> old.gz; rm data/*": "old.gz",
		"git init -q r; mv data/file r":   "r/.git/ r/file",
		"rm -r data build/deep/old":       "",
		"echo new > build/new":            "",
	} {
		home, blobs := t.TempDir(), memory{}
		sh(t, home, "printf 'build/\\n*.gz\\n' > .gitignore; mkdir data; echo text > data/file")
		root := blobs.add(t, home)
		work := blobs.checkout(t, root)
		runIn(t, work, blobs, root, "mkdir -p build/deep; echo old | tee build/deep/old old.gz")
		if got := slices.Sorted(slices.Values(runIn(t, work, blobs, root, script))); strings.Join(got, " ") != want {
			t.Errorf("%s leaves out %q, and should leave out %q", script, got, want)
		}
	}
}
