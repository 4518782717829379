package tree

import (
	"errors"
	"os"
	"testing"
)

func TestSentry(t *testing.T) {
	// Memory is one of the file systems that a sentry believes, whatever holds the temp folder.
	root, err := os.MkdirTemp("/dev/shm", "sentry")
	must(t, err)
	defer os.RemoveAll(root)
	t.Chdir(root)
	must(t, errors.Join(put("top", "")(), put("a/b/é f", "")()))
	s := NewSentry(root, []string{"top", "a/b/é f"})
	defer s.Close()
	for i, step := range []struct {
		change      func() error
		now, onward bool // quiet
	}{
		{put("a/unwatched", "x"), true, true},
		{put("a/b/é f", "x"), false, true},
		{replace("top"), false, true},
		{func() error { return os.Chmod("top", 0o755) }, false, true},
		{func() error { return os.Remove("top") }, false, true},
		{func() error { return errors.Join(os.Rename("a/b", "a/c"), put("a/b/é f", "")()) }, false, false},
	} {
		must(t, step.change())
		if now, onward := s.Quiet(), s.Quiet(); now != step.now || onward != step.onward {
			t.Errorf("step %d: quiet is %t, and then %t", i, now, onward)
		}
	}
	if NewSentry(root, []string{"missing/file"}).Quiet() {
		t.Error("a sentry that cannot watch is quiet")
	}
}
