package snapshot_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/wire"
)

func TestNoNameLeavesItsFolderOrEntersGit(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", "/", ".git", ".GIT", ".git. ", ".g\u200cit", "GIT~1", strings.Repeat("n", 256)} {
		if _, err := snapshot.ParseFolder([]byte("f0  " + name + "\x00")); !wire.Is(err, wire.InvalidRequest) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestARescanNoticesNewRules(t *testing.T) {
	blobs := memory{}
	tree, ignored := blobs.checkout(t, blobs.add(t, t.TempDir())), []string{"product"}
	unignored, listed := []string{".gitignore"}, true
	list := snapshot.Lister(func(ctx context.Context) ([]string, []string, error) {
		listed = true
		return unignored, ignored, ctx.Err()
	})
	must(0, os.WriteFile(filepath.Join(tree.Path, "product"), nil, 0o644))
	must(0, os.WriteFile(filepath.Join(tree.Path, ".gitignore"), []byte("product"), 0o644))
	// It relies on a stamp only once that is old enough, and then lists no more.
	for deadline := time.Now().Add(time.Minute); listed; {
		listed = false
		must(tree.Rescan(t.Context(), list))
		if time.Now().After(deadline) {
			t.Fatal("it lists every time")
		}
	}
	unignored, ignored = append(unignored, "product"), nil
	must(0, os.WriteFile(filepath.Join(tree.Path, ".gitignore"), []byte("nothing"), 0o644))
	must(tree.Rescan(t.Context(), list))
	if !tree.Has("product") {
		t.Error("a file that is no longer ignored was left out")
	}
}

func FuzzParseFolder(f *testing.F) {
	digest := snapshot.Sum(nil).String()
	f.Add([]byte("f0  a\x00x3 " + digest + " b c\x00l1 " + digest + " d\x00d0 " + digest + " e\x00"))
	f.Add([]byte("f0  ..\x00"))
	f.Fuzz(func(t *testing.T, blob []byte) {
		entries, err := snapshot.ParseFolder(blob)
		if err != nil {
			return
		}
		for _, e := range entries {
			if !filepath.IsLocal(e.Name) || filepath.Base(e.Name) != e.Name || e.Name == "." || strings.EqualFold(e.Name, ".git") {
				t.Errorf("it accepts the name %q", e.Name)
			}
		}
		if again, err := snapshot.ParseFolder(snapshot.FormatFolder(slices.Clone(entries))); err != nil || !reflect.DeepEqual(again, entries) {
			t.Errorf("%+v comes back as %+v: %v", entries, again, err)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add(snapshot.Pack([][]byte{nil, []byte("one"), bytes.Repeat([]byte("two"), 100)}))
	f.Add([]byte("\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, pack []byte) {
		blobs, err := snapshot.Unpack(pack)
		if err != nil {
			return
		}
		if again, err := snapshot.Unpack(snapshot.Pack(blobs)); err != nil || !slices.EqualFunc(again, blobs, bytes.Equal) {
			t.Errorf("%q comes back as %q: %v", blobs, again, err)
		}
	})
}
