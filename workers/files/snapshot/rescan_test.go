package snapshot_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/runclerk/runclerk/workers/files/snapshot"
)

func TestARescanNoticesNewRules(t *testing.T) {
	blobs := memory{}
	scanned, ignored := blobs.checkout(t, blobs.add(t, t.TempDir())), []string{"product"}
	unignored, listed := []string{".gitignore"}, true
	list := snapshot.Lister(func(ctx context.Context) ([]string, []string, error) {
		listed = true
		return unignored, ignored, ctx.Err()
	})
	must(0, os.WriteFile(filepath.Join(scanned.Path, "product"), nil, 0o644))
	must(0, os.WriteFile(filepath.Join(scanned.Path, ".gitignore"), []byte("product"), 0o644))
	// It relies on a stamp only once that is old enough, and then lists no more.
	for deadline := time.Now().Add(time.Minute); listed; {
		listed = false
		must(scanned.Rescan(t.Context(), list))
		if time.Now().After(deadline) {
			t.Fatal("it lists every time")
		}
	}
	unignored, ignored = append(unignored, "product"), nil
	must(0, os.WriteFile(filepath.Join(scanned.Path, ".gitignore"), []byte("nothing"), 0o644))
	must(scanned.Rescan(t.Context(), list))
	if !scanned.Has("product") {
		t.Error("a file that is no longer ignored was left out")
	}
}
