package snapshot_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

const listModes = `find . -printf '%p %m\n' | sort`

func modesOf(t *testing.T, dir string) events.Modes {
	home := &snapshot.Tree{Path: dir}
	must(home.Scan(t.Context(), read(dir).paths()))
	return home.Modes()
}

// runRemotely runs a script in a checkout of a folder, on a worker with a strict umask, and merges what it changed.
func runRemotely(t *testing.T, work *snapshot.Tree, blobs memory, dir, script string) {
	t.Helper()
	defer syscall.Umask(syscall.Umask(0o077))
	from := blobs.add(t, dir)
	must(0, work.Checkout(t.Context(), blobs, from, modesOf(t, dir)))
	if diff := cmp.Diff(sh(t, dir, listModes), sh(t, work.Path, listModes)); diff != "" {
		t.Errorf("before %s, the checkout differs:\n%s", script, diff)
	}
	sh(t, work.Path, script)
	remarks := must(work.Rescan(t.Context(), byGit(t, work.Path)))
	must(0, work.Tidy())
	syscall.Umask(0o022)
	must(snapshot.Merge(t.Context(), blobs, from, blobs.add(t, work.Path), dir, snapshot.MergeOptions{Backup: t.TempDir(), Modes: remarks.Modes}))
}

func TestPermissionsComeBackAsFromALocalRun(t *testing.T) {
	const project = `mkdir -p priv/deep only/sub; for f in priv/key priv/deep/key only/sub/file a group open shared tool; do echo $f > $f; done
		touch empty; chmod 700 priv only; chmod 600 a empty; chmod 640 group; chmod 666 shared; chmod 750 tool`
	work, blobs := &snapshot.Tree{Path: t.TempDir()}, memory{} // Each script finds what the last one left.
	for _, script := range []string{
		"mv priv priv2", "mv only other", "mkdir -m700 new; touch new/file", "mkdir -p new/deep; touch new/deep/file; chmod 750 new",
		"mv a b; echo x >> b", "cp a b", "gzip a", "mv empty b", "mv a open", "mv group moved", "mv open moved; cp tool copy",
		"echo token > open; chmod 600 open", "chmod 600 open", "chmod 644 shared", "chmod -R go= .", "chmod 700 priv/deep",
		"echo more | tee -a a shared >/dev/null", "chmod ug+x group", "chmod u+x a open", "chmod -x tool",
		"rm -r only/sub; touch only/sub", "rm open; mkdir -m700 open; touch open/file",
		`umask 077; touch "$(printf 'not\377text')" 'a"b\c'; for i in $(seq 40); do touch $(printf %0250d $i); done; umask 022; touch new`,
	} {
		remote, local := t.TempDir(), t.TempDir()
		sh(t, remote, project)
		runRemotely(t, work, blobs, remote, script)
		if diff := cmp.Diff(sh(t, local, project+"; "+script+"; "+listModes), sh(t, remote, listModes)); diff != "" {
			t.Errorf("%s differs from a local run:\n%s", script, diff)
		}
	}
}

func TestATaskOpensNothingThatIsAlreadyHere(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "mkdir d; touch d/key tool; chmod 600 d/key tool; chmod 700 .; chmod 2750 d")
	blobs, work := memory{}, &snapshot.Tree{Path: t.TempDir()}
	from := blobs.add(t, dir)
	must(0, work.Checkout(t.Context(), blobs, from, modesOf(t, dir)))
	sh(t, work.Path, "echo new > d/key; chmod 666 d/key; chmod 777 .; chmod 705 d; chmod +x tool")
	remarks := must(work.Rescan(t.Context(), byGit(t, work.Path)))
	must(snapshot.Merge(t.Context(), blobs, from, blobs.add(t, work.Path), dir, snapshot.MergeOptions{Backup: t.TempDir(), Modes: remarks.Modes}))
	if got, want := sh(t, dir, "stat -c %a . d d/key tool | xargs"), "700 2700 600 700\n"; got != want {
		t.Errorf("the permissions are %s, and should be %s", got, want)
	}
}

func TestModesThatAreTooManyAreSentNarrower(t *testing.T) {
	dir := t.TempDir()
	deep := filepath.Join("mixed", strings.Repeat(strings.Repeat("d", 250)+"/", 12))
	sh(t, dir, "mkdir -p "+deep+" alike; touch open alike/a alike/b; chmod 660 alike/*")
	for i := range 200 {
		must(0, os.WriteFile(filepath.Join(dir, deep, fmt.Sprint(i)), nil, []os.FileMode{0o600, 0o644}[i%2]))
	}
	got := modesOf(t, dir)
	if got.Size() > events.MaxModesBytes || got.Of("open") != 0 || got.Of("alike/a") != 0o770 {
		t.Errorf("in %d bytes, open has %o and alike/a has %o", got.Size(), got.Of("open"), got.Of("alike/a"))
	}
	for i := range 200 {
		if mode := got.Of(filepath.Join(deep, fmt.Sprint(i))); mode != 0o700 {
			t.Fatalf("file %d has %o", i, mode)
		}
	}
}
