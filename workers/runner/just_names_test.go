package runner_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
)

func TestMarkdownJustfile(t *testing.T) {
	t.Parallel()
	const markdown = "# Tasks\nRun go mod tidy first, or don't.\nmod edits\nimport the data\n\n" +
		"```just\n# Says it\n# [allow-agent]\na:\n  @echo ok\n```\n\n```sh\n# [allow-agent]\nb:\n```\n\n```just\nb:\n```\n"
	w := newWorld(t, fixture.Files{"justfile.md": markdown}).use(fixture.Newest)
	w.justfile = filepath.Join(w.Root, "justfile.md")
	config := w.mustLoad()
	if diff := cmp.Diff([]string{"a marked doc=Says it", "b unmarked"}, summaries(config)); diff != "" {
		t.Error(diff)
	}
	w.wantOutput(config, "ok\n", "a")
}

func TestModuleAliases(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"justfile": "mod web\nalias w := web\n[private]\nalias p := web\n",
		"web.just": "set default-list\nmod db\nalias d := db\nalias b := build\nbuild:\n",
		"db.just":  "drop:\n[default]\nshow:\n",
	}).use(fixture.Newest)
	config := w.mustLoad()
	for name, want := range map[string]string{
		"web::build":    "w::b w::build web::b; ",
		"web::db::drop": "w::d::drop w::db::drop web::d::drop; ",
		"web::db::show": "w::d::show w::db::show web::d::show; web::db web::d w::db w::d",
	} {
		task := w.task(config, name)
		if got := strings.Join(task.Aliases, " ") + "; " + strings.Join(task.DefaultOf, " "); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		for _, other := range slices.Concat(task.Aliases, task.DefaultOf) {
			call, _ := config.Command([]string{"just", other})
			if _, stderr, code, err := w.start(t.Context(), call, false); code != 0 || err != nil {
				t.Errorf("just does not know %s: %s %v", other, stderr, err)
			}
		}
	}
}

func TestDefaultRecipeOfAModule(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"justfile": "mod web\nroot:\n", "web.just": "z:\na:\n"})
	for _, task := range w.mustLoad().Catalog.Tasks {
		if slices.Equal(task.DefaultOf, []string{"web"}) != (task.Name == "web::z") {
			t.Errorf("%s is the default of %q", task.Name, task.DefaultOf)
		}
	}
}
