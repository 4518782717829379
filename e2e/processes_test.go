package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// heldRecipe prints a line, and another once the test has called release.
const heldRecipe = "held:\n@echo before; until [ -e released ]; do sleep 0.05; done; echo after"

func (w *world) release() { w.write(files{"released": ""}) }

// awaitPrinted returns once an execution's output holds the text.
func (w *world) awaitPrinted(id, text string) {
	w.t.Helper()
	eventually(w.t, id+" prints "+text, func() bool {
		over, got := w.show(id).Status.Final(), w.cli("logs", id)
		printed := strings.Contains(got.stdout+got.stderr, text)
		if over && !printed {
			w.t.Fatalf("it ended without printing %q:\n%s", text, w.must("show", "--json", id))
		}
		return printed
	})
}

// setDaemonConfig writes config.toml, which the next daemon reads.
func (w *world) setDaemonConfig(text string) {
	w.t.Helper()
	check(w.t, os.MkdirAll(w.data, 0o700))
	check(w.t, os.WriteFile(filepath.Join(w.data, "config.toml"), []byte(text), 0o600))
}

// A sleeper is a long sleep command that no other test runs, so its processes can be counted.
type sleeper string

func newSleeper() sleeper { return sleeper(fmt.Sprintf("sleep 600.%09d", rand.IntN(1e9))) }

func (s sleeper) count() (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.ReplaceAll(string(line), "\x00", " ") == string(s)+" " {
			n++
		}
	}
	return n
}

func (s sleeper) await(t *testing.T, n int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d processes run %s", n, s), func() bool { return s.count() == n })
}

func awaitProcessEnd(t *testing.T, pid int) {
	t.Helper()
	eventually(t, fmt.Sprint("process ", pid, " ends"), func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}
