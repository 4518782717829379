package runner_test

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/runner/just"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// pool serves every world, since a helper with the race detector is slow to start.
var pool *sandbox.HelperPool

func TestMain(m *testing.M) {
	sandbox.Main()
	pool = sandbox.NewHelperPool(4)
	defer pool.Close()
	m.Run()
}

// A world is a user's home with a project at work/my projé, whose runners run in the real sandbox.
type world struct {
	testing.TB
	runner.Host
	home, privateHome string
	level             events.Level
	justfile          string
	watch             *files.Watch // of the last load
	miseStarts        atomic.Int64
}

// newWorld writes files by their paths from the project: the home is "../..".
func newWorld(t testing.TB, config fixture.Files) *world {
	w := &world{TB: t, home: filepath.Join(files.Real(t.TempDir()), "home"), privateHome: t.TempDir(), level: events.SandboxFull}
	w.Host = runner.Host{
		Root: filepath.Join(w.home, "work", "my projé"), Scratch: t.TempDir(),
		Env: wire.Env{"HOME": w.home},
	}
	w.use(fixture.ChosenVersions())
	w.Exec = func(ctx context.Context, call runner.Call) ([]byte, error) {
		stdout, stderr, code, err := w.start(ctx, call, false)
		if err == nil && code != 0 {
			err = &runner.ExitError{Code: code, Stderr: stderr}
		}
		return []byte(stdout), err
	}
	if err := os.MkdirAll(w.Root, 0o755); err != nil {
		t.Fatal(err)
	}
	w.write(config)
	return w
}

// use chooses the versions of just and mise. A test of new syntax asks for the newest.
func (w *world) use(versions fixture.Versions) *world {
	w.Env["PATH"] = fixture.Runners(w, versions) + ":/usr/bin:/bin"
	return w
}

func (w *world) write(files fixture.Files) { fixture.Write(w, w.Root, files) }

func (w *world) link(name, target string) {
	path := filepath.Join(w.Root, name)
	_ = os.Remove(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		w.Fatal(err)
	}
	if err := os.Symlink(target, path); err != nil {
		w.Fatal(err)
	}
}

func (w *world) start(ctx context.Context, call runner.Call, writable bool) (stdout, stderr string, code int, err error) {
	if filepath.Base(call.Argv[0]) == "mise" {
		w.miseStarts.Add(1)
	}
	env := wire.Env{"HOME": w.home, "PATH": w.Env["PATH"]}
	if w.level != events.SandboxFull {
		env["HOME"] = w.privateHome
	}
	maps.Copy(env, call.Env)
	view := sandbox.View{Level: w.level, Owner: w.Root, Pins: call.Pins}
	view.Mounts = append([]sandbox.Mount{{Path: w.home, Source: w.privateHome, Writable: true}}, call.Mounts...)
	if !call.ConfigOnly || w.level != events.SandboxFull {
		view.Mounts = append(view.Mounts, sandbox.Mount{Path: w.Root, Writable: writable})
		if _, err := os.Stat(filepath.Join(w.Root, "../.git")); err == nil {
			view.Mounts = append(view.Mounts, sandbox.Mount{Path: filepath.Dir(w.Root)})
		}
	}
	var out, errOut bytes.Buffer
	result, err := pool.Run(ctx, view, sandbox.Command{Argv: call.Argv, Env: env.List(), Dir: w.Root, Stdout: &out, Stderr: &errOut})
	return out.String(), errOut.String(), result.ExitCode, err
}

func (w *world) load() *runner.Config {
	w.Helper()
	w.watch = new(files.Watch)
	config, err := builtin.Runners().Load(w.Context(), w.Host, runner.Options{Chosen: map[string]string{just.Name: w.justfile}, Watch: w.watch})
	if err != nil {
		w.Fatal(err)
	}
	return config
}

func (w *world) mustLoad() *runner.Config {
	w.Helper()
	config := w.load()
	if problem := problemOf(config); problem != nil {
		w.Fatal(problem)
	}
	return config
}

func (w *world) evaluate(config *runner.Config) *runner.Config {
	w.Helper()
	config, err := config.Evaluate(w.Context(), w.Host)
	if err != nil {
		w.Fatal(err)
	}
	return config
}

func (w *world) task(config *runner.Config, name string) wire.Task {
	w.Helper()
	i := slices.IndexFunc(config.Catalog.Tasks, func(t wire.Task) bool { return t.Name == name })
	if i < 0 {
		w.Fatalf("no task %s in %+v", name, config.Catalog)
	}
	return config.Catalog.Tasks[i]
}

func (w *world) run(config *runner.Config, task string, words ...string) (stdout, stderr string, code int) {
	w.Helper()
	call, err := config.Command(slices.Concat(w.task(config, task).Argv, words))
	if err == nil {
		stdout, stderr, code, err = w.start(w.Context(), call, true)
	}
	if err != nil {
		w.Fatal(err)
	}
	return stdout, stderr, code
}

func (w *world) wantOutput(config *runner.Config, want, task string, words ...string) {
	w.Helper()
	if stdout, stderr, code := w.run(config, task, words...); stdout != want || code != 0 {
		w.Errorf("%s %q: got %q, exit code %d, %q; want %q", task, words, stdout, code, stderr, want)
	}
}

// paths lists the files with their roles, and with the home as "~".
func (w *world) paths(config *runner.Config) []string {
	var paths []string
	for _, f := range config.Files {
		paths = append(paths, strings.TrimSpace(strings.Replace(f.Path, w.home, "~", 1)+" "+string(f.Role)))
	}
	return paths
}

func problemOf(config *runner.Config) *wire.Error {
	for _, r := range config.Catalog.Runners {
		if r.Problem != nil {
			return r.Problem
		}
	}
	return nil
}

func digest(config *runner.Config) string {
	var files []events.File
	for _, f := range config.Files {
		files = append(files, f.File)
	}
	return events.ConfigDigest(files)
}

// summary puts what a task offers on one line, for tables.
func summary(t wire.Task) string {
	words := []string{t.Name, string(t.Exposure)}
	add := func(label string, values ...string) {
		if joined := strings.Join(values, ","); joined != "" {
			words = append(words, label+"="+joined)
		}
	}
	add("doc", t.Description)
	add("aliases", t.Aliases...)
	add("groups", t.Groups...)
	add("depends", t.Depends...)
	if t.Confirm {
		words = append(words, "confirm")
	}
	return strings.Join(words, " ")
}

func summaries(config *runner.Config) []string {
	var lines []string
	for _, t := range config.Catalog.Tasks {
		lines = append(lines, summary(t))
	}
	return lines
}
