package snapshot_test

import (
	"bytes"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// memory is a server that lacks all that it is offered.
type memory map[wire.Digest][]byte

func (m memory) Fetch(_ context.Context, digests []wire.Digest) (blobs [][]byte, _ error) {
	for _, d := range digests {
		blobs = append(blobs, m[d])
	}
	return blobs, nil
}

// add stores a folder's files, and returns their snapshot.
func (m memory) add(t *testing.T, dir string) wire.Digest {
	scanned, uploads := &snapshot.Tree{Path: dir}, make(chan []byte, 100)
	must(scanned.Scan(t.Context(), read(dir).paths()))
	must(0, scanned.Send(t.Context(), transfer.Server{
		Offer: func(_ context.Context, o wire.Offer) (wire.Lacking, error) { return wire.Lacking{Blobs: o.Fresh}, nil },
		Upload: func(_ context.Context, u wire.Upload) (wire.None, error) {
			uploads <- u.Pack
			return wire.None{}, nil
		},
	}))
	close(uploads)
	for pack := range uploads {
		for _, blob := range must(tree.Unpack(pack)) {
			m[tree.SumBlob(blob)] = blob
		}
	}
	return scanned.Root
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022; "+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (m memory) checkout(t *testing.T, root wire.Digest) *snapshot.Tree {
	scanned := &snapshot.Tree{Path: t.TempDir()}
	must(0, scanned.Checkout(t.Context(), m, root, nil))
	return scanned
}

// mergeTask runs a script on a copy of a folder, and merges what it changed.
func mergeTask(t *testing.T, dir, script string, options snapshot.MergeOptions) snapshot.Merged {
	t.Helper()
	blobs := memory{}
	from := blobs.add(t, dir)
	work := blobs.checkout(t, from).Path
	sh(t, work, script)
	if options.Backup == "" {
		options.Backup = filepath.Join(t.TempDir(), "backup")
	}
	return must(snapshot.Merge(t.Context(), blobs, from, blobs.add(t, work), dir, options))
}

func TestAMergeRemovesWhatIsKeptElsewhere(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "for f in committed committed-too only renamed; do echo $f > $f; done")
	got := mergeTask(t, dir, "rm committed only; mv renamed new; mv committed-too held", snapshot.MergeOptions{
		Protected:   func(c tree.Change) bool { return c.Path() == "held" },
		Recoverable: func(path string) bool { return strings.HasPrefix(path, "committed") },
	})
	want := snapshot.Merged{Written: []string{"new"}, Removed: []string{"committed", "renamed"}, Protected: []string{"held"}, Spared: []string{"committed-too", "only"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAMergeNoticesAnEditWhileItFetches(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "echo old > edited; echo moved > source; echo old > removed")
	got := mergeTask(t, dir, "echo new > edited; mv source target; rm removed", snapshot.MergeOptions{}.Watching(func(step string) error {
		if step == "stage" {
			sh(t, dir, "echo own | tee edited target removed")
		}
		return nil
	}))
	want := model{"edited": "fown\n", "target": "fown\n", "removed": "fown\n", "source": "fmoved\n"}
	if !maps.Equal(read(dir), want) || len(got.Written)+len(got.Removed) > 0 {
		t.Errorf("it did %+v, and left %q", got, read(dir))
	}
}

func TestAMergeBacksUpToAnotherDisk(t *testing.T) {
	dir, backup := t.TempDir(), must(os.MkdirTemp("/dev/shm", "runclerk-test-"))
	defer os.RemoveAll(backup)
	large := bytes.Repeat([]byte("large"), 500_000)
	must(0, os.WriteFile(filepath.Join(dir, "large"), large, 0o600))
	sh(t, dir, "mkdir d; ln -s ../large d/link; touch empty")
	before := read(dir)
	mergeTask(t, dir, "rm -r d empty; echo small > large", snapshot.MergeOptions{Backup: backup})
	if !maps.Equal(read(backup), before) || modes(backup)["large"] != 0o600 {
		t.Errorf("the backup has %q, with %v", read(backup).paths(), modes(backup))
	}
}

// Where letter case is ignored, the new name already leads to the old file. A hard link does the same here.
func TestARenameInCaseRemovesTheOldNameFirst(t *testing.T) {
	dir, blobs := t.TempDir(), memory{}
	sh(t, dir, "echo text > readme")
	from := blobs.add(t, dir)
	sh(t, dir, "mv readme README")
	to := blobs.add(t, dir)
	sh(t, dir, "ln README readme")
	linked := true
	options := snapshot.MergeOptions{Backup: t.TempDir()}.Watching(func(string) error {
		if _, err := os.Lstat(filepath.Join(dir, "readme")); err == nil || !linked {
			return nil
		}
		linked = false // Removing one name has removed the other.
		return os.Remove(filepath.Join(dir, "README"))
	})
	must(snapshot.Merge(t.Context(), blobs, from, to, dir, options))
	if got := read(dir); !maps.Equal(got, model{"README": "ftext\n"}) {
		t.Errorf("it left %q", got)
	}
}

func TestSweepRemovesOnlyADeadMergesWork(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "mkdir "+snapshot.StagingName+"; echo part > "+snapshot.StagingName+"/0")
	snapshot.Sweep(dir)
	if left := sh(t, dir, "ls -A"); left != "" {
		t.Errorf("it left %s", left)
	}
	mergeTask(t, dir, "echo new > new", snapshot.MergeOptions{}.Watching(func(string) error {
		snapshot.Sweep(dir)
		return nil
	}))
	if got := read(dir); !maps.Equal(got, model{"new": "fnew\n"}) {
		t.Errorf("the merge left %q", got)
	}
}
