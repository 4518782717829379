package runner_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
)

func TestJustCatalog(t *testing.T) {
	t.Parallel()
	const markers = `# Builds it
# [allow-agent]
build:
  # [allow-agent]
neighbour:

# [allow-agent]
# Tests it
[group('ci')]
@test: build

# [allow-agent]

apart:
text := '''
# [allow-agent]
apart:
'''
x := 'a' # [allow-agent]
trailing:
# not [allow-agent]
mentioned:
[group('agent')]
wrong:
[group('allow-agent')]
grouped:
# [allow-agent]
_hidden:
`
	wantMarkers := []string{
		"_hidden private", "apart unmarked", "build marked doc=Builds it", "grouped marked groups=allow-agent",
		"mentioned unmarked doc=not [allow-agent]", "neighbour unmarked", "test marked doc=Tests it groups=ci depends=build",
		"trailing unmarked", "wrong unmarked groups=agent",
	}
	for name, tc := range map[string]struct {
		files fixture.Files
		want  []string
	}{
		"markers":          {fixture.Files{"justfile": markers}, wantMarkers},
		"saved on Windows": {fixture.Files{"Justfile": "\ufeff" + strings.ReplaceAll(markers, "\n", "\r\n")}, wantMarkers},
		"marker on another system's recipe": {
			fixture.Files{".justfile": "# [allow-agent]\n[windows]\na:\n[unix]\na:\n[windows]\nb:\n# [allow-agent]\n# B\n[unix]\nb:\n"},
			[]string{"a unmarked", "b marked doc=B"},
		},
		"marker on a replaced recipe": {
			fixture.Files{"justfile": "set allow-duplicate-recipes\nimport 'base.just'\na:\n", "base.just": "# [allow-agent]\na:\n# [allow-agent]\nb:\n"},
			[]string{"a unmarked", "b marked"},
		},
		"one file as two modules": {
			fixture.Files{"justfile": "mod demo\nmod web 'demo/web'\n", "demo/justfile": "mod web\n", "demo/web/justfile": "a:\nb: a\n"},
			[]string{"demo::web::a unmarked", "demo::web::b unmarked depends=demo::web::a", "web::a unmarked", "web::b unmarked depends=web::a"},
		},
		"modules": {
			fixture.Files{
				"justfile":        "mod web\nmod _secret 'x'\nalias b := web::build\n[private]\nalias p := build\nbuild:\n",
				"web/mod.just":    "mod db\nalias c := build\n# [allow-agent]\nbuild:\n",
				"web/db/Justfile": "[confirm]\nsure:\ndrop: && sure\n",
				"x/mod.just":      "[group('allow-agent')]\nbuild:\n",
			},
			[]string{
				"_secret::build private groups=allow-agent", "build unmarked",
				"web::build marked aliases=b,web::c", "web::db::drop unmarked depends=web::db::sure confirm", "web::db::sure unmarked confirm",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tc.files)
			if diff := cmp.Diff(tc.want, summaries(w.mustLoad())); diff != "" {
				t.Error(diff)
			}
			if n := w.miseStarts.Load(); n > 0 {
				t.Errorf("mise started %d times for a justfile", n)
			}
		})
	}
}

func TestJustCatalogOfNewerSyntax(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files fixture.Files
		want  []string
	}{
		"private module": {
			fixture.Files{"justfile": "[private]\nmod secret\n", "secret.just": "# [allow-agent]\na:\n"},
			[]string{"secret::a private"},
		},
		"dependency in a module": {
			fixture.Files{"justfile": "mod db\nall: db::drop\ndrop:\n", "db.just": "[confirm]\ndrop:\n"},
			[]string{"all unmarked depends=db::drop confirm", "db::drop unmarked confirm", "drop unmarked"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if diff := cmp.Diff(tc.want, summaries(newWorld(t, tc.files).use(fixture.Newest).mustLoad())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestJustParameters(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"justfile": `
[arg('level', long, short='l', pattern='low|high', help='How much')]
[arg('force', long='force', value='yes')]
[arg('id', pattern='\d+')]
a level id force='no' mode='x y' where=os() *rest:
  @printf '[%s]' {{level}} {{id}} {{force}} {{quote(mode)}}
[confirm]
sure:
  @echo done
other:
`}).use(fixture.Newest)
	config := w.mustLoad()
	task := w.task(config, "a")
	want := []wire.Parameter{
		{Name: "level", Help: "How much", Required: true, Long: "level", Short: "l", Choices: []string{"low", "high"}},
		{Name: "id", Required: true, Pattern: `\d+`},
		{Name: "force", Long: "force", Switch: true},
		{Name: "mode", Default: new("x y")},
		{Name: "where"},
		{Name: "rest", Variadic: true},
	}
	if diff := cmp.Diff(want, task.Parameters); diff != "" || !task.EndOptions {
		t.Error(diff, task.EndOptions)
	}
	w.wantOutput(config, "[low][7][yes][--level]", "a", "--level=low", "--force", "--", "7", "--level")
	w.wantOutput(config, "done\n", "sure")
	if stdout, _, code := w.run(config, "other", "sure"); code == 0 || stdout != "" {
		t.Errorf("a surplus word ran a recipe: %q", stdout)
	}
}

func TestExplicitJustfile(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"justfile": "root:\n", "ci/tasks.just": "a:\n  @basename \"$PWD\"\n", "../common.just": "a:\n  @basename \"$PWD\"\n"})
	for path, want := range map[string]string{"ci/tasks.just": "ci\n", "../common.just": "my projé\n"} {
		w.justfile = filepath.Join(w.Root, path)
		w.wantOutput(w.mustLoad(), want, "a")
	}
	w.justfile = filepath.Join(w.Root, "absent")
	if problem := problemOf(w.load()); problem == nil || !strings.Contains(problem.Message, "absent does not exist") {
		t.Errorf("got %v", problem)
	}
}
