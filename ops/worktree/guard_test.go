package worktree

import (
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

func TestAGuardHoldsBackWhatToolsWouldRun(t *testing.T) {
	// A path that ends in @ is written as a symlink.
	for _, c := range []struct{ name, folder, setUp, held, allowed string }{
		{"the list", ".", "", ".mcp.json .VSCode/tasks.json web/.claude/settings.json .claude@ .github@", "main.go .github/workflows/ci.yml link@"},
		{"a new dependency", ".", "", "vendor/.envrc vendor/x/HEAD", "vendor/x/y/.vscode/s.json vendor/x/.github/hooks/a"},
		{"own code in vendor", "app", "mkdir -p app/vendor/own; touch app/vendor/own/a; git add .; touch app/vendor/modules.txt", "vendor/own/.envrc", "vendor/new/.envrc"},
		{"a tracked dependency", ".", "mkdir -p vendor/x; touch vendor/x/.envrc vendor/modules.txt; git add .", ".envrc", "vendor/x/.envrc"},
		{"a link for a submodule", ".", "git update-index --add --cacheinfo 160000,$(printf %040d 1),sub; mkdir sub", "sub@", "other@"},
		{"a link for a folder", ".", "mkdir -p web/app; touch web/app/a; git add web", "web@ web/app@", "web/app/a@ other@ vendor/x/.envrc"},
		{"a grant", ".", "", ".vscode/tasks.json", ".zed/tasks.json"},
		{"config", ".", "mkdir ci; ln -s ci/main.just justfile", "JUSTFILE@ juſtfile ci/main.just ci@", "ci/other"},
		{"hooks", ".", "git config core.hooksPath tools/hooks", "tools/hooks/pre-push tools@", "tools/other"},
		{"hooks above the project", "web", "mkdir web; git config core.hooksPath web/hooks", "hooks/pre-push", "web/hooks/pre-push"},
		{"hooks through a link", ".", "git config core.hooksPath $PWD/hooks; ln -s a/../real hooks", "real/pre-push hooks@ a@", "a/file"},
		{"a linked hook", ".", "mkdir -p .git/hooks; ln -s ../../scripts/check .git/hooks/pre-commit", "scripts/check scripts@", "scripts/other"},
		{"a repository inside", ".", "git init -q lib; touch lib/file; git -C lib config core.hooksPath ci", "lib/ci/pre-commit", "ci/pre-commit"},
		{"included git config", ".", "git config include.path ../team.ini", "team.ini", "other.ini"},
		{"a chain of links", ".", "mkdir -p web a; ln -s ../a web/.claude; ln -s ../b.json a/settings.json", "a/new b.json", "c.json"},
		{"an ignored link", ".", "echo .mcp.json > .gitignore; ln -s servers.json .mcp.json", "servers.json", "other.json"},
		{"a link on the way", ".", "ln -s meta .github", "meta/hooks/a.json", "meta/workflows/ci.yml"},
		{"a link from above", "web", "mkdir web; ln -s web/servers.json .mcp.json", "servers.json", "other.json"},
		{"a link to a link's folder", ".", "mkdir real; ln -s real conf; ln -s conf/mcp.json .mcp.json", "conf conf@ real/mcp.json", "real/other"},
		{"a link for a pattern", ".", "mkdir web; ln -s ../dot web/.config", "dot/lefthook.yml", "dot/other.yml"},
		{"a deep ignored link", ".", "echo .claude > .gitignore; mkdir -p .claude/skills/a; ln -s ../../../run.sh .claude/skills/a", "run.sh", "other.sh"},
		{"a worktree's link", ".", "echo .claude > .gitignore; git init -q .claude/worktrees/a; ln -s ../../../gen .claude/worktrees/a", ".claude/x", "gen/file"},
		{"a link to the top", ".", "ln -s . .claude", "settings.json", ""},
		{"a circle", ".", "ln -s a .claude; ln -s .claude a", "a@", "b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			top := files.Real(t.TempDir())
			sh(t, top, "git init -q; "+c.setUp)
			p, trees := projectAt(top, c.folder), &Trees{Dir: datadir.Dir(t.TempDir())}
			files := &snapshot.Tree{Path: p.Root}
			if err := trees.scan(t.Context(), p, files); err != nil {
				t.Fatal(err)
			}
			g, err := newGuard(t.Context(), p, files, []string{"justfile"}, []string{".zed/", "~/elsewhere"})
			if err != nil {
				t.Fatal(err)
			}
			for paths, want := range map[string]bool{c.held: true, c.allowed: false} {
				for file := range strings.FieldsSeq(paths) {
					change := tree.Change{Dir: path.Dir(file), To: tree.Entry{Name: path.Base(file), Kind: tree.File}}
					if name, link := strings.CutSuffix(change.To.Name, "@"); link {
						change.To = tree.Entry{Name: name, Kind: tree.Symlink}
					}
					if g.forbids(t.Context(), change) != want {
						t.Errorf("%s is held back: %t", file, !want)
					}
				}
			}
		})
	}
}

func TestBackupsGoByAgeAndSize(t *testing.T) {
	trees := &Trees{Dir: datadir.Dir(t.TempDir())}
	backups := []struct {
		id, size, age string
		kept          bool
	}{{"5", "1G", "1 hour", true}, {"4", "1", "2 days", true}, {"3", "2G", "2 hours", true}, {"2", "1", "3 days", false}, {"1", "0", "31 days", false}}
	for _, b := range backups {
		sh(t, ".", `mkdir -p "$1"; truncate -s $2 "$1/file"; touch -d "$3 ago" "$1"`, trees.backup(b.id), b.size, b.age)
	}
	trees.pruneBackups(time.Now())
	for _, b := range backups {
		if _, err := os.Stat(trees.backup(b.id)); (err == nil) != b.kept {
			t.Errorf("%+v: %v", b, err)
		}
	}
}
