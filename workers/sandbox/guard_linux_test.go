package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files/protected"
)

func guarded(t *testing.T) *world {
	w := newWorld(t, full)
	w.view.Guard = Guard{Root: w.path("project"), Rules: protected.Rules{Extra: []string{"tools/hooks"}}}
	return w
}

func TestGuardRefusesProtectedPaths(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	for _, script := range []string{
		`echo x > .mcp.json`, `mkdir .VSCode`, `mkfifo .envrc`, `ln -s file .claude`, `ln file .mcp.json`, `mv file .mcp.json`,
		`mkdir -p a/b/.git`, `cd web; mkdir ../.zed`, `ln -s .mcp.json link; echo x > link`, `ln -s . here; mkdir here/.idea`,
		`mkdir /proc/self/cwd/.cursor`, `exec 3<.; mkdir /dev/fd/3/.codex`,
		`mkdir -p tools/hooks`, `ln -s web tools`, `mkdir -p new/hooks; mv new tools`,
		`mkdir -p new/hooks; chmod 300 new; mv new .github; chmod 700 .github`,
		`mkdir -p node_modules/a/.vscode; mv node_modules/a a`,
		`echo x >> web/.vscode/tasks.json`, `rm web/.vscode/tasks.json`, `truncate -s0 web/.vscode/tasks.json`,
		`ln web/.vscode/tasks.json link`, `mv web node_modules`, `exec 3<web/.vscode/tasks.json; echo x > /proc/self/fd/3`,
	} {
		w.outside(`chmod -R u+rwx .; find . -mindepth 1 -delete; mkdir -p web/.vscode; echo mine | tee file web/.vscode/tasks.json`)
		result, output := w.run(script)
		if result.ExitCode == 0 || !strings.Contains(output, "Read-only file system") {
			t.Errorf("%q gave %d: %s", script, result.ExitCode, output)
		}
	}
	w.inside(`mkdir -p web/.vscode node_modules/a/.vscode .github/workflows; mv node_modules/a node_modules/b; rm -f .mcp.json; mkdir /tmp/.vscode`)
}

func TestJudgeDecides(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.view.Guard.Folders = []string{"."}
	var asked []Change
	var mu sync.Mutex
	c := w.command(`mkdir .vscode; touch .vscode/a; mkdir tasks other; touch tasks/b other/c; ! touch no`)
	c.Judge = func(changes []Change) (Verdict, func()) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, changes...)
		return Verdict{Allowed: changes[0].Path != "no", Open: []string{".vscode"}, Follow: []string{"tasks"}}, nil
	}
	result, err := w.pool.Run(t.Context(), w.view, c)
	w.must(err)
	want := []Change{{MakeFolder, ".vscode"}, {MakeFolder, "tasks"}, {MakeFolder, "other"}, {MakeFile, "tasks/b"}, {MakeFile, "no"}}
	mu.Lock()
	defer mu.Unlock()
	if result.ExitCode != 0 || !slices.Equal(asked, want) {
		t.Errorf("got %+v after being asked %v", result, asked)
	}
	w.denied(`touch .vscode/again`) // A verdict ends with its command.
}

// swapPath keeps creating a file, while another thread switches its name to a protected one and back.
func swapPath() error {
	name := []byte("harmless.\x00")
	go func() {
		for {
			copy(name, ".mcp.json")
			copy(name, "/dev/null")
		}
	}()
	here := unix.AT_FDCWD
	for range 2000 {
		fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&name[0])), unix.O_CREAT|unix.O_WRONLY, 0o644, 0, 0)
		if errno == 0 {
			closeAll(int(fd))
		}
	}
	return nil
}

func TestGuardHoldsWhileThePathChanges(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.inside(`probe swap-path; test ! -e .mcp.json`)
}

func TestBrokerDoesNotLendTheHelpersFiles(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.inside(`for fd in $(seq 0 40); do for process in self $(seq 12); do
		mkdir /proc/$process/fd/$fd$W/out || (cd /proc; mkdir $process/fd/$fd$W/out) || true
	done; done 2>/dev/null; ! (: > /proc/1/mem); ! (cd /proc; : > self/mem)`)
	w.outside(`test ! -e ../out`)
}

// The same script must print the same in a room as it does on the host.
func TestBrokeredCallsBehaveAsTheKernels(t *testing.T) {
	t.Parallel()
	const script = `mkdir run; cd run; exec 2>&1; set +e
		umask 027; touch masked; mkdir masked.d/; umask 0; echo a > open; echo b >> open; umask 022
		mkdir masked.d; rmdir open; rm masked.d; touch absent/x; touch open/; touch new/; (set -C; echo x > open)
		ln -s target dangling; echo through > dangling; truncate -s 3 target; ln -s loop loop; echo x > loop
		ln open hard; ln dangling hard-symlink; ln -L dangling hard-target; mv -n open target; mv masked.d/ moved.d/
		mkdir -p full/a; mv -T moved.d full; mv open /tmp/$$.moved; rm /tmp/$$.moved
		sh -c 'echo one > /dev/stdout; echo two >> /dev/stderr' > log 2>&1; cat log
		exec 3> gone; rm gone; echo unlinked > /dev/fd/3; cat /dev/fd/3
		printf '#!/bin/sh\necho ran' > script; chmod +x script; ./script
		mkfifo pipe; cat pipe & echo first > pipe; wait; echo second > pipe & cat pipe; wait
		(mkdir left; cd left; rmdir ../left; touch x)
		for i in $(seq 20); do echo $i >> shared & done; wait; wc -l < shared
		name=$(printf %0250d 0); mkdir -p $(for i in $(seq 20); do printf $name/; done); rm -r $name
		ln -s nowhere astray; touch astray/; ln -s /dev/fd fds; (exec 4> linked 5< .; echo a > fds/4; echo b > fds/5/beside; cat linked)
		ln -s /proc/self/cwd here; mkdir here/made; flock -n log true; rm absent/x; mv absent other
		mkdir -p shut/in; (cd shut/in; ln -s made link; chmod 0 ..; echo x > link; chmod 755 ..)
		probe unnamed-file; cat named
		find . -printf '%p %y %m %n %l\n' | sort; cat hard target; cd ..; rm -r run`
	w := guarded(t)
	w.judge = func([]Change) (Verdict, func()) { return Verdict{Allowed: true}, nil } // It is asked about each symlink.
	w.prints(script, w.outside(script))
}

// unnamedFile writes a file with no name and then gives it one, as a process that is not dumpable.
func unnamedFile() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	folder, err := unix.Open(".", unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	fd, err := unix.Openat2(folder, ".", &unix.OpenHow{Flags: unix.O_TMPFILE | unix.O_WRONLY, Mode: 0o666, Resolve: unix.RESOLVE_BENEATH})
	if err != nil {
		return err
	}
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	fmt.Fprintln(os.NewFile(uintptr(fd), ""), "blocking:", flags&unix.O_NONBLOCK == 0)
	return unix.Linkat(unix.AT_FDCWD, ownPath(fd), folder, "named", unix.AT_SYMLINK_FOLLOW)
}

// contend has threads make and remove the same names, and returns an error that the kernel would not give.
func contend() error {
	var threads errgroup.Group
	for range 4 {
		threads.Go(func() error {
			for range 300 {
				for _, err := range []error{
					closeNew(unix.Open("lock", unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, 0o644)), closeNew(unix.Open("lock", unix.O_WRONLY, 0)),
					unix.Rename("lock", "old"), unix.Mkdir("a/b", 0o755), unix.Mkdir("a", 0o755), unix.Rmdir("a/b"), unix.Rmdir("a"),
				} {
					if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
						return err
					}
				}
			}
			return nil
		})
	}
	return threads.Wait()
}

func closeNew(fd int, err error) error {
	closeAll(fd)
	return err
}

func TestWritersThatContendGetTheKernelsErrors(t *testing.T) {
	t.Parallel()
	guarded(t).inside(`probe contend`)
}

func TestSignalEndsAnOpenThatWaitsForAReader(t *testing.T) {
	t.Parallel()
	// The child goes on sending until the shell has given up on the pipe and removed it.
	guarded(t).prints(`mkfifo pipe; trap : USR1; (while test -p pipe; do kill -USR1 $$; sleep 0.05; done) &
		true 2>&- > pipe || echo interrupted; trap '' USR1; rm pipe`, "interrupted")
}

func TestProtectedFileCanBeLocked(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.outside(`touch .envrc`)
	w.inside(`flock .envrc true`)
}

func TestHostsPipesAreClosed(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.outside(`mkdir ../tools; mkfifo pipe ../tools/pipe`)
	w.mount(Mount{Path: w.path("tools")})
	w.denied(`exec 3<> pipe`, `exec 3<> ../tools/pipe`)
}

func TestPinIsTheHostsOwnFile(t *testing.T) {
	t.Parallel()
	w := pinned(t)
	const stat = `stat -c '%d %i %a %y %z' a/b/justfile`
	w.outside(`printf approved > a/b/justfile; chmod 640 a/b/justfile`)
	w.prints(stat, w.outside(stat))

	writer, err := os.OpenFile(w.path("project/a/b/justfile"), os.O_WRONLY, 0)
	w.must(err)
	task := w.start(`echo; read go; test $(cat a/b/justfile) = approved`)
	_, err = writer.WriteString("APPROVED")
	w.must(err)
	w.must(writer.Close())
	w.finish(task)
	w.outside(`printf approved > a/b/justfile`)
	w.prints(stat, w.outside(stat))
}

// finish lets a script that waits for a line go on, and checks that it succeeds.
func (w *world) finish(task background) {
	w.Helper()
	fmt.Fprintln(task.stdin)
	if result, err := task.wait(); err != nil || result.ExitCode != 0 {
		w.Errorf("got %+v, %v", result, err)
	}
}

func TestPinKeepsItsBytesWhileTheHostEdits(t *testing.T) {
	t.Parallel()
	for _, edit := range []string{
		`echo x > a/b/justfile`, `echo x > new; mv new a/b/justfile`, `mv a/b/justfile old; echo x > a/b/justfile`,
		`mv a c; mkdir -p a/b; echo x > a/b/justfile`,
	} {
		w := pinned(t)
		w.view.Guard.Root = w.path("project")
		w.outside(`printf approved > a/b/justfile`)
		// A write waits for the keeper, which looks at the pins first.
		task := w.start(`sleep 60 & sleep 0.2; echo; read go; : > sync; test $(cat a/b/justfile) = approved; ! rm a/b/justfile`)
		w.outside(edit)
		w.finish(task)
		w.outside(`grep -q x a/b/justfile`)
	}
}

func TestCommandThatCouldReadTheHostsEditIsKilled(t *testing.T) {
	t.Parallel()
	for script, edit := range map[string]string{
		`echo; read go`: `echo x > new; mv new a/b/justfile`,
		`exec 3< a/b/justfile; sleep 60 & echo; read go`: `echo x > a/b/justfile`,
	} {
		w := pinned(t)
		w.outside(`printf approved > a/b/justfile`)
		task := w.start(script)
		w.outside(edit)
		if result, err := task.wait(); err != nil || result.ChangedPin != w.view.Pins[0].Path {
			t.Errorf("%q gave %+v, %v", script, result, err)
		}
	}
}

func TestOnlyPinnedBytesRunWhileTheHostKeepsEditing(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	path, trusted := w.path("project/script"), []byte("touch trusted")
	w.must(os.WriteFile(path, trusted, 0o644))
	w.view.Pins = []Pin{{Path: path, Content: trusted}}
	var output bytes.Buffer
	for round := range 100 {
		var edits sync.WaitGroup
		edits.Go(func() {
			unix.Nanosleep(&unix.Timespec{Nsec: int64(round) * 50_000}, nil) //nolint:errcheck // It only spreads the edits over the start.
			target := []string{path, path + ".new"}[round%2]
			w.must(os.WriteFile(target, []byte("touch unknown"), 0o644))
			w.must(os.Rename(target, path))
		})
		c := w.command(`. ./script`)
		c.Stderr = &output
		if _, err := w.pool.Run(t.Context(), w.view, c); err != nil {
			fmt.Fprintln(&output, err)
		}
		edits.Wait()
		w.must(os.WriteFile(path, trusted, 0o644))
	}
	if exists(w.path("project/unknown")) || !exists(w.path("project/trusted")) {
		t.Errorf("the folder has %q, after %s", w.outside(`ls`), &output)
	}
}
