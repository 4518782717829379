package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

type files = fixture.Files

// A world is one user's machine: a home, a data directory and a project, side by side in root.
// A copy with another dir or env is another shell of the same user.
type world struct {
	t      *testing.T
	root   string
	home   string
	data   string
	dir    string // where commands run: the project, at first
	binary string
	env    []string            // all of it; a later entry wins
	user   *syscall.Credential // nil for the test's own
}

// newWorld returns a world whose project has the files, untrusted. The test runs in parallel.
func newWorld(t *testing.T, project files) *world {
	t.Helper()
	t.Parallel()
	return anotherWorld(t, project)
}

// anotherWorld is newWorld for a test that has one already, or that must run alone.
func anotherWorld(t *testing.T, project files) *world {
	t.Helper()
	root, err := os.MkdirTemp("", "runclerk-test")
	check(t, err)
	root, err = filepath.EvalSymlinks(root)
	check(t, err)
	w := &world{
		t: t, root: root, home: filepath.Join(root, "home"), data: filepath.Join(root, "data"),
		dir: filepath.Join(root, "project"), binary: filepath.Join(binDir, "runclerk"),
	}
	w.env = []string{"PATH=" + binDir + ":/usr/local/bin:/usr/bin:/bin", "HOME=" + w.home, "RUNCLERK_HOME=" + w.data, "LANG=C.UTF-8"}
	check(t, errors.Join(os.Chmod(root, 0o755), os.Mkdir(w.home, 0o755), os.Mkdir(w.dir, 0o755)))
	w.write(project)
	t.Cleanup(w.end)
	return w
}

// trustedWorld is newWorld after `runclerk trust`.
func trustedWorld(t *testing.T, project files) *world {
	t.Helper()
	w := newWorld(t, project)
	w.trust()
	return w
}

func (w *world) end() {
	w.in(w.root).cli("stop")
	log, _ := os.ReadFile(filepath.Join(w.data, "daemon.log"))
	if bytes.Contains(log, []byte("panic")) {
		w.t.Error("the daemon panicked")
	}
	if err := takeRaces(w.root + "/"); err != nil {
		w.t.Error(err)
	}
	if w.t.Failed() {
		w.t.Logf("daemon.log:\n%s", log)
	}
	_ = exec.Command("chmod", "-R", "u+rwX", w.root).Run() // Tasks leave read-only caches.
	check(w.t, os.RemoveAll(w.root))
}

// in returns the world seen from another folder, absolute or relative to this one.
func (w *world) in(dir string) *world {
	other := *w
	other.dir = w.path(dir)
	return &other
}

// with returns the world with more NAME=value variables.
func (w *world) with(env ...string) *world {
	other := *w
	other.env = slices.Concat(w.env, env)
	return &other
}

const nobody = 65534

// asEachUser runs a test as the test's own user and, if that is root, as an ordinary one too.
func asEachUser(t *testing.T, project files, test func(*testing.T, *world)) {
	t.Helper()
	t.Parallel()
	t.Run("own user", func(t *testing.T) { test(t, newWorld(t, project)) })
	if os.Geteuid() == 0 {
		t.Run("ordinary user", func(t *testing.T) {
			w := newWorld(t, project)
			w.user = &syscall.Credential{Uid: nobody, Gid: nobody}
			w.own()
			test(t, w)
		})
	}
}

// own gives the world's user whatever the test has made in it.
func (w *world) own() {
	w.t.Helper()
	if w.user == nil {
		return
	}
	check(w.t, filepath.WalkDir(w.root, func(path string, _ fs.DirEntry, err error) error {
		if path == w.data {
			return fs.SkipDir
		}
		return errors.Join(err, os.Lchown(path, int(w.user.Uid), int(w.user.Gid)))
	}))
}

func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.dir, name)
}

func (w *world) write(project files) {
	w.t.Helper()
	fixture.Write(w.t, w.dir, project)
	w.own()
}

// read returns a file's content, or "" if it does not exist.
func (w *world) read(name string) string {
	content, _ := os.ReadFile(w.path(name))
	return string(content)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}

// git runs git in the world's folder.
func (w *world) git(args ...string) string {
	w.t.Helper()
	defer w.own()
	return fixture.Git(w.t, w.dir, args...)
}

// commit makes the folder a repository if it is none, and commits all that is in it.
func (w *world) commit() {
	w.t.Helper()
	w.git("init", "-q", "-b", "main")
	w.git("add", "-A")
	w.git("commit", "-q", "--allow-empty", "-m", "a commit")
}

// command returns a runclerk command that is yet to be started.
func (w *world) command(args ...string) *exec.Cmd { return w.program(w.binary, args...) }

// program returns any command, with the world's user, folder and environment.
func (w *world) program(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, w.env, &syscall.SysProcAttr{Credential: w.user}
	return cmd
}

// An outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	code           int
}

// cli runs a runclerk command to its end.
func (w *world) cli(args ...string) outcome {
	w.t.Helper()
	return w.finish(w.command(args...))
}

func (w *world) finish(cmd *exec.Cmd) outcome {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.t.Errorf("%v: %v", cmd.Args, err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// must runs a command that has to succeed, and returns its stdout.
func (w *world) must(args ...string) string {
	w.t.Helper()
	got := w.cli(args...)
	if got.code != 0 {
		w.t.Fatalf("runclerk %q: exit code %d\n%s%s", args, got.code, got.stdout, got.stderr)
	}
	return got.stdout
}

// fails runs a command that has to fail with a message that holds want.
func (w *world) fails(want string, args ...string) outcome {
	w.t.Helper()
	got := w.cli(args...)
	if got.code == 0 || !strings.Contains(got.stderr, want) {
		w.t.Fatalf("runclerk %q: exit code %d, and wanted a failure with %q\n%s%s", args, got.code, want, got.stdout, got.stderr)
	}
	return got
}

func (w *world) trust() {
	w.t.Helper()
	w.must("trust", "--yes")
}

// detach starts a task and returns its id.
func (w *world) detach(args ...string) string {
	w.t.Helper()
	return strings.TrimSpace(w.must(append([]string{"run", "--detach"}, args...)...))
}

func (w *world) show(id string) wire.Record {
	w.t.Helper()
	return decode[wire.Record](w.t, w.must("show", "--json", id))
}

// history returns every execution that the flags select, newest first.
func (w *world) history(flags ...string) (records []wire.Record) {
	w.t.Helper()
	for line := range strings.Lines(w.must(append([]string{"history", "--json", "--limit", "0"}, flags...)...)) {
		records = append(records, decode[wire.Record](w.t, line))
	}
	return records
}

func (w *world) status() wire.Status {
	w.t.Helper()
	return decode[wire.Status](w.t, w.must("status", "--json"))
}

// await returns an execution's record once it has the status. Another final status fails the test.
func (w *world) await(id string, status events.Status) (record wire.Record) {
	w.t.Helper()
	eventually(w.t, id+" is "+string(status), func() bool {
		record = w.show(id)
		return record.Status == status || record.Status.Final()
	})
	if record.Status != status {
		w.t.Fatalf("%s is %s, and should be %s:\n%s", id, record.Status, status, w.must("show", "--json", id))
	}
	return record
}

// eventually waits for a condition. Its deadline only turns a hang into a failure.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.2000s", err, text)
	}
	return value
}

// contains fails the test for each part that the text lacks.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.4000s", part, text)
		}
	}
}

// recipes returns a justfile with the marker on each recipe. Each is a header and its body lines.
func recipes(texts ...string) string {
	var justfile string
	for _, text := range texts {
		justfile += "[group('allow-agent')]\n" + strings.ReplaceAll(text, "\n", "\n    ") + "\n\n"
	}
	return justfile
}
