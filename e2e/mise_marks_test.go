package e2e

import (
	"strings"
	"testing"
)

func TestMonorepoTaskOnAWorkerFailsWithNoFalseDenial(t *testing.T) {
	c := newCrew(t, files{
		"mise.toml":     "monorepo_root = true\n[monorepo]\nconfig_roots = ['web']\n",
		"web/mise.toml": "[tasks]\ncheck = 'echo broken >&2; exit 1'\n",
	})
	c.worker("one")
	c.bob.trust()
	if got := c.alice.fails("broken", "run", "//web:check"); strings.Contains(got.stderr, "WARN") || strings.Contains(got.stderr, "denied") {
		t.Errorf("it printed %s", got.stderr)
	}
}
