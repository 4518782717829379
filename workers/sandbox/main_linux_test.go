package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
)

const (
	full     = events.SandboxFull
	landlock = events.SandboxLandlock
	off      = events.SandboxOff

	nobody = 65534
)

func TestMain(m *testing.M) {
	Main()
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		if err := probe(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	if os.Geteuid() != 0 || os.Getenv(nestedVariable) != "" {
		os.Exit(m.Run())
	}
	code, err := runAsBothUsers(m)
	if err != nil {
		fmt.Println("FAIL as an ordinary user:", err)
		code = 1
	}
	os.Exit(code)
}

// runAsBothUsers also runs the suite as nobody, from a copy, since only root may enter the build folder.
func runAsBothUsers(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("/tmp", "sandbox-suite-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	cmd := exec.Command(filepath.Join(dir, "sandbox.test"))
	binary, err := os.ReadFile("/proc/self/exe")
	if err := errors.Join(err, os.WriteFile(cmd.Path, binary, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return 0, err
	}
	for _, arg := range os.Args[1:] {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "-test.run", "-test.v", "-test.count", "-test.timeout":
			cmd.Args = append(cmd.Args, arg)
		}
	}
	var output bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{systemPath, promptExit}, &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	code := m.Run()
	if err := cmd.Wait(); err != nil {
		return code, fmt.Errorf("%w\n%s", err, &output)
	}
	return code, nil
}

const (
	systemPath     = "PATH=/usr/local/bin:/usr/bin:/bin"
	nestedVariable = "SANDBOX_TEST_NESTED"
	promptExit     = "GORACE=atexit_sleep_ms=0"
)

// nested runs the calling test again as root of new user and mount namespaces, where it may change
// settings and mounts that nobody else sees. It reports whether this is that run.
func nested(t *testing.T) bool {
	if os.Getenv(nestedVariable) != "" {
		if ids := identityMap("/proc/self/uid_map"); len(ids) != 1 || ids[0].Size != 1 {
			t.Fatalf("%s is set outside a namespace of the test's", nestedVariable)
		}
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = []string{systemPath, promptExit, nestedVariable + "=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// A world is a folder with a project in it, and a view of that project.
// Scripts run in the project, with $W for the folder and `probe` for this binary's probes.
type world struct {
	testing.TB
	pool    *HelperPool
	dir     string
	self    string
	view    View
	network Network
	judge   Judge
	session *Session // nil gives each command a sandbox of its own
}

func newWorld(tb testing.TB, level events.Level) *world {
	w := &world{TB: tb, pool: NewHelperPool(1)}
	var err error
	w.dir, err = filepath.EvalSymlinks(tb.TempDir())
	w.must(err)
	w.self, err = os.Executable()
	w.must(err)
	tb.Cleanup(w.pool.Close)
	w.must(os.Mkdir(w.path("project"), 0o755))
	w.view = View{Level: level, Mounts: []Mount{{Path: w.path("project"), Writable: true}, {Path: w.self}}}
	return w
}

func atLevels(t *testing.T, test func(*world), levels ...events.Level) {
	for _, level := range levels {
		t.Run(string(level), func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, level))
		})
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) mount(m ...Mount) { w.view.Mounts = append(w.view.Mounts, m...) }

func (w *world) command(script string) Command {
	return Command{
		Argv:    []string{"/bin/sh", "-ec", `probe() { "$SELF" probe "$@"; }; ` + script},
		Env:     []string{systemPath, "W=" + w.dir, "SELF=" + w.self},
		Dir:     w.path("project"),
		Network: w.network,
		Judge:   w.judge,
	}
}

func (w *world) execute(ctx context.Context, v View, c Command) (Result, error) {
	if w.session != nil {
		return w.session.Run(ctx, v, c)
	}
	return w.pool.Run(ctx, v, c)
}

func (w *world) run(script string) (Result, string) {
	w.Helper()
	var output bytes.Buffer
	c := w.command(script)
	c.Stdout, c.Stderr = &output, &output
	result, err := w.execute(w.Context(), w.view, c)
	w.must(err)
	return result, strings.TrimSpace(output.String())
}

// inside runs a script that must succeed in the sandbox.
func (w *world) inside(script string) string {
	w.Helper()
	result, output := w.run(script)
	if result.ExitCode != 0 {
		w.Fatalf("in the sandbox, %q gave %+v: %s", script, result, output)
	}
	return output
}

// outside runs a script that must succeed with no sandbox.
func (w *world) outside(script string) string {
	w.Helper()
	c := w.command(script)
	cmd := &exec.Cmd{Path: c.Argv[0], Args: c.Argv, Env: c.Env, Dir: c.Dir}
	output, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("with no sandbox, %q gave %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// denied checks that each script fails in the sandbox and then, as the control, works outside it.
func (w *world) denied(scripts ...string) {
	w.Helper()
	for _, script := range scripts {
		if result, output := w.run(script); result.ExitCode == 0 {
			w.Errorf("the sandbox allowed %q: %s", script, output)
		}
		w.outside(script)
	}
}

func (w *world) prints(script, want string) {
	w.Helper()
	if got := w.inside(script); got != want {
		w.Errorf("%q printed %q, want %q", script, got, want)
	}
}

// refused checks that a command is not started, for a reason that mentions cause.
func (w *world) refused(cause string) {
	w.Helper()
	_, err := w.pool.Run(w.Context(), w.view, w.command("touch ran"))
	if err == nil || !strings.Contains(err.Error(), cause) || exists(w.path("project/ran")) {
		w.Errorf("got error %v, ran %t; want a refusal about %q", err, exists(w.path("project/ran")), cause)
	}
}

// A background is a script that has printed its first line and goes on.
type background struct {
	stdin  io.WriteCloser
	cancel context.CancelFunc
	wait   func() (Result, error)
}

func (w *world) start(script string) background {
	w.Helper()
	ctx, cancel := context.WithCancel(w.Context())
	stdin, toStdin := io.Pipe()
	fromStdout, stdout := io.Pipe()
	c, view := w.command(script), w.view
	c.Stdin, c.Stdout = stdin, stdout
	var result Result
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = w.execute(ctx, view, c)
		stdout.CloseWithError(err)
	}()
	w.Cleanup(func() { cancel(); toStdin.Close(); <-done })
	_, readErr := bufio.NewReader(fromStdout).ReadString('\n')
	w.must(readErr)
	fromStdout.Close()
	return background{toStdin, cancel, func() (Result, error) { <-done; return result, err }}
}

// helperPID returns the idle helper's process id.
func (w *world) helperPID() int {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	return w.pool.idle[0].process.Process.Pid
}

func (w *world) eventually(what string, unchanged func() bool) {
	w.Helper()
	deadline := time.After(20 * time.Second)
	for tick := time.Tick(2 * time.Millisecond); !unchanged(); {
		select {
		case <-tick:
		case <-deadline:
			w.Fatalf("never true: %s", what)
		}
	}
}
