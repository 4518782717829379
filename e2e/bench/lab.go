package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
)

// A lab is a scratch home, data directory and project. Whatever fails in it ends its section.
type lab struct {
	root, dir string
	env       []string
	cleanups  *[]func()
}

type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func got[T any](value T, err error) T {
	must(err)
	return value
}

func binary() string { return filepath.Join(fixture.Checkout(), "bin", "runclerk") }

func tool(name string) string { return filepath.Join(fixture.Checkout(), ".tools", "bin", name) }

func inLab(run func(*lab)) (err error) {
	// Not under /tmp, which may be memory, where an fsync is free.
	root, err := os.MkdirTemp("/var/tmp", "runclerk-bench")
	if err != nil {
		return err
	}
	l := &lab{root: root, dir: filepath.Join(root, "project"), cleanups: new([]func()), env: []string{
		"PATH=" + tool("") + ":" + os.Getenv("PATH"), "HOME=" + filepath.Join(root, "home"), "LANG=C.UTF-8",
		"RUNCLERK_HOME=" + filepath.Join(root, "data"), "MISE_TRUSTED_CONFIG_PATHS=" + root, "MISE_OFFLINE=1", "MISE_EXPERIMENTAL=1",
	}}
	defer func() {
		failed := recover()
		for _, cleanup := range slices.Backward(*l.cleanups) {
			cleanup()
		}
		_ = l.command(binary(), "stop").Run() // None may be running.
		_ = exec.Command("chmod", "-R", "u+rwX", root).Run()
		err = os.RemoveAll(root)
		if f, ok := failed.(failure); ok {
			err = f.error
		} else if failed != nil {
			panic(failed)
		}
	}()
	must(os.Mkdir(filepath.Join(root, "home"), 0o755))
	must(os.Mkdir(l.dir, 0o755))
	run(l)
	return nil
}

func (l *lab) later(cleanup func()) { *l.cleanups = append(*l.cleanups, cleanup) }

// in returns the lab with another project, and more variables.
func (l *lab) in(name string, env ...string) *lab {
	other := &lab{root: l.root, dir: filepath.Join(l.root, name), env: slices.Concat(l.env, env), cleanups: l.cleanups}
	must(os.MkdirAll(other.dir, 0o755))
	return other
}

func (l *lab) write(name, content string) {
	path := filepath.Join(l.dir, name)
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(path, []byte(content), 0o644))
}

// recipe returns a recipe that agents may run.
func recipe(header, body string) string {
	return "[group('allow-agent')]\n" + header + ":\n    @" + body + "\n\n"
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = l.dir, l.env
	return cmd
}

// exec runs a program that has to succeed, with its output read through pipes as any caller's is.
func (l *lab) exec(program string, args ...string) string {
	var stdout, stderr bytes.Buffer
	cmd := l.command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		must(fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, &stderr))
	}
	return stdout.String()
}

func (l *lab) cli(args ...string) string { return l.exec(binary(), args...) }

func (l *lab) commit() {
	l.exec("git", "init", "-q")
	l.exec("git", "add", "-A")
	l.exec("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm", "files")
}

func (l *lab) trust() { l.cli("trust", "--yes") }

func (l *lab) status() (status wire.Status) {
	must(json.Unmarshal([]byte(l.cli("status", "--json")), &status))
	return status
}

// peakMiB returns the most memory that a process has held.
func peakMiB(pid int) (peak int) {
	_, rest, _ := strings.Cut(string(got(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	got(fmt.Sscan(rest, &peak))
	return peak >> 10
}

// medians runs each function once to warm it, then all in turn, and returns the median time of each.
func medians(rounds int, functions ...func()) []time.Duration {
	samples := make([][]time.Duration, len(functions))
	for round := range rounds + 1 {
		for i, f := range functions {
			began := time.Now()
			f()
			if round > 0 {
				samples[i] = append(samples[i], time.Since(began))
			}
		}
	}
	result := make([]time.Duration, len(functions))
	for i, s := range samples {
		slices.Sort(s)
		result[i] = s[len(s)/2]
	}
	return result
}

// rates returns how often a second eight callers get through each function: the median of five turns.
func rates(calls int, functions ...func()) []float64 {
	var turns []func()
	for _, f := range functions {
		turns = append(turns, func() { concurrently(8, calls, f) })
	}
	var result []float64
	for _, took := range medians(5, turns...) {
		result = append(result, float64(calls)/took.Seconds())
	}
	return result
}

func concurrently(callers, calls int, f func()) {
	var made atomic.Int64
	var failed atomic.Pointer[failure]
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			defer func() {
				if why := recover(); why != nil {
					failed.Store(&failure{fmt.Errorf("%v", why)})
				}
			}()
			for made.Add(1) <= int64(calls) {
				f()
			}
		})
	}
	group.Wait()
	if failed.Load() != nil {
		panic(*failed.Load())
	}
}
