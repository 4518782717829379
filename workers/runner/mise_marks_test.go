package runner_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
)

func TestOnlyAnInstallChangesTheStore(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, fixture.Files{"mise.toml": "[tasks]\nhello = 'echo hello'\n"})
			w.level = level
			if stdout, stderr, _ := w.run(w.mustLoad(), "hello"); stdout != "hello\n" || stderr != "[hello] $ echo hello\n" {
				t.Errorf("with no store, got %q and %q", stdout, stderr)
			}
			if _, err := os.Lstat(filepath.Join(w.home, ".local")); err == nil {
				t.Error("a store was made")
			}

			// This store has a tool, but mise has never run in it.
			store := filepath.Join(w.home, ".local/share/mise")
			fixture.Write(t, store, fixture.Files{"installs/jq/1.7.1/jq": "#!/bin/sh\necho from the store\n"})
			w.write(fixture.Files{"mise.toml": "[tools]\njq = '1.7.1'\n[tasks]\nhello = 'jq'\n"})
			if stdout, stderr, _ := w.run(w.mustLoad(), "hello"); stdout != "from the store\n" || strings.Contains(stderr, "migrate") {
				t.Errorf("got %q and %q", stdout, stderr)
			}
			if entries, _ := os.ReadDir(store); len(entries) != 1 {
				t.Errorf("the store has %v", entries)
			}
		})
	}
}

func TestMonorepoTasksPrintNoWarningAndTrustNothingNew(t *testing.T) {
	t.Parallel()
	const tasks = "[tasks]\nhello = 'echo hello'\nnested = 'cd stranger && mise run x'\n"
	w := newWorld(t, fixture.Files{
		"mise.toml":          "monorepo_root = true\n[monorepo]\nconfig_roots = ['web']\n" + tasks,
		"web/mise.toml":      "[tasks]\nhello = 'echo hello'\n",
		"stranger/mise.toml": "[tasks]\nx = 'echo reached'\n",
	})
	config := w.mustLoad()
	if stdout, stderr, _ := w.run(config, "//web:hello"); stdout != "hello\n" || strings.Contains(stderr, "WARN") {
		t.Errorf("got %q and %q", stdout, stderr)
	}
	if stdout, stderr, _ := w.run(config, "//:nested"); stdout != "" || !strings.Contains(stderr, "not trusted") {
		t.Errorf("config that nobody trusted gave %q and %q", stdout, stderr)
	}
	w.write(fixture.Files{"mise.toml": tasks})
	if stdout, stderr, _ := w.run(w.mustLoad(), "hello"); stdout != "hello\n" || strings.Contains(stderr, "WARN") {
		t.Errorf("once it is no monorepo, got %q and %q", stdout, stderr)
	}
}
