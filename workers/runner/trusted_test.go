package runner_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// Trust is stored as files with their roles. If a file left this list, or changed its role, an
// upgrade would cost such a project its trust.
func TestFilesThatTheFirstVersionTrustedStayTheSame(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"mise.toml":    "task_config.includes = ['tasks/a.toml']\nenv._.file = '.env'\n",
		"tasks/a.toml": "[t]\nenv._.source = 'env.sh'\nrun = 'echo {{env.PORT}}'\n",
		"env.sh":       "",
		".env":         "PORT=1\nURL='a&b'\n",
		"justfile":     "import? 'local.just'\n# import? 'old.just'\nmod m\nunexport A\nunexport B\nunexport C\nunexport D\n",
		"local.just":   "", "old.just": "", "m.just": "",
	})
	want := []string{".env data", "env.sh", "justfile", "local.just override", "m.just", "mise.toml", "tasks/a.toml"}
	if diff := cmp.Diff(want, w.paths(w.mustLoad())); diff != "" {
		t.Error(diff)
	}
}
