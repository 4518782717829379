package sandbox

import (
	"os"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRootsPrivateSoftwareIsUnreadable(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 || unshareMounts() != nil {
		// Only the real root can have an /opt of the test's own here, or disown one.
		if owned := ownedSoftware(); slices.Contains(owned, "/usr") != (os.Geteuid() == 0) {
			t.Errorf("the gaps name %v", owned)
		}
		return
	}
	w := newWorld(t, full)
	w.must(unix.Mount("tmpfs", "/opt", "tmpfs", 0, "mode=755"))
	w.outside(`mkdir -p /opt/a/b/closed/granted; cd /opt/a/b; echo x | tee open secret closed/key closed/granted/key; chmod 600 secret; chmod 700 closed`)
	storeDisowned() // as startFullHelper does, but from this thread's mounts
	h, err := startHelper(true)
	w.must(err)
	w.pool.release(h)
	w.prints(`cat /opt/a/b/open`, "x")
	w.denied(`cat /opt/a/b/secret`, `cat /opt/a/b/closed/key`)
	w.mount(Mount{Path: "/opt/a/b/closed/granted"})
	w.prints(`cat /opt/a/b/closed/granted/key`, "x")
	w.denied(`cat /opt/a/b/closed/key`)
}

// unshareMounts gives the calling goroutine mounts of its own, for good.
func unshareMounts() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
}
