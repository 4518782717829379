package workspace

import (
	"context"
	"fmt"
	"os/exec"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

func newGitState(t *testing.T, top string, git files.Git) *GitState {
	state := &GitState{Repo: Repo{Top: top, Dir: top + "/.git", Common: top + "/.git"}, Git: git, Settings: func() string { return "" }, Sentries: new(files.Sentries)}
	t.Cleanup(state.Close)
	return state
}

// gitSteps change one working tree in turn. A free step must not cost a run of git.
var gitSteps = []struct {
	script      string
	dirty, free bool
}{
	{script: "true"},
	{script: "echo two > 'a b'", dirty: true},
	{script: "echo two > z/z", dirty: true, free: true},
	{script: "echo one > 'a b'", dirty: true},
	{script: "echo one > z/z"},
	{script: "rm -r z", dirty: true},
	{script: "git checkout -q z"},
	{script: "chmod +x 'a b'", dirty: true},
	{script: "git add 'a b'", dirty: true},
	{script: "git commit -qm two"},
	{script: "ln -sfn elsewhere link", dirty: true},
	{script: "git checkout -q link"},

	{script: "touch new", dirty: true},
	{script: "rm new; echo more > new", dirty: true, free: true},
	{script: "rm new; mkdir new"},
	{script: "mkdir -p new/a/b"},
	{script: "touch new/a/b/é", dirty: true},
	{script: "echo '*' > new/a/.gitignore"},
	{script: "echo '.*' > new/a/.gitignore", dirty: true},
	{script: "echo new >> .git/info/exclude"},
	{script: ": > .git/info/exclude", dirty: true},
	{script: "rm -r new; git init -q nested", dirty: true},
	{script: "rm -rf nested/.git"},

	{script: "mkdir build; touch z/a.o"},
	{script: "touch build/out; echo more >> z/a.o; touch z/temp; rm z/temp", free: true},
	{script: "rm -r build z/a.o", free: true},
	{script: "mkdir build; touch z/a.o", free: true},
	{script: "rmdir build; touch build", dirty: true},
	{script: "rm build"},
	{script: "echo two > vendor/forced", dirty: true},
	{script: "echo one > vendor/forced"},
	{script: "rmdir nested; mkdir nested", free: true},
	{script: "touch nested/file", dirty: true},
	{script: "rm nested/file"},

	{script: "git -C sub config status.showUntrackedFiles no; git config submodule.sub.ignore all"},
	{script: "touch sub/junk"},
	{script: "echo more > sub/junk", free: true},
	{script: "touch sub/new", dirty: true},
	{script: "echo new > sub/.git/info/exclude"},
	{script: "echo two > sub/file", dirty: true},
	{script: "git -C sub checkout -q file"},
	{script: "git -C sub commit -q --allow-empty -m two", dirty: true},
	{script: "git -C sub reset -q --soft HEAD~"},

	{script: "git pack-refs --all"},
	{script: "git commit -q --allow-empty -m three"},
	{script: "git checkout -q --detach HEAD~"},
}

func TestGitStateIsExactAndCached(t *testing.T) {
	// The larger tree gets a sentry.
	for _, size := range []int{0, 100} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			top := files.Real(t.TempDir())
			files := fixture.Files{"a b": "one\n", "z/z": "one\n", "vendor/forced": "one\n"}
			for i := range size {
				files[fmt.Sprint("many/", i)] = ""
			}
			commit(t, top+"/sub", fixture.Files{"file": "", ".gitignore": "junk\n"})
			shell(t, top, "ln -s nowhere link")
			commit(t, top, files)
			commit(t, top, fixture.Files{".gitignore": "build/\nvendor\n*.o\n"})
			calls := 0
			state := newGitState(t, top, gitIn(t, top, &calls))
			for _, step := range gitSteps {
				shell(t, top, step.script)
				want := events.Git{Commit: fixture.Git(t, top, "rev-parse", "HEAD"), Dirty: step.dirty}
				before := calls
				got := state.Get(t.Context())
				asked := calls
				if again := state.Get(t.Context()); got != want || again != want || calls != asked || step.free && asked != before {
					t.Fatalf("after %s: got %+v with %d calls, then %+v with %d", step.script, got, asked-before, again, calls-asked)
				}
			}
		})
	}
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `git() { command git -c user.name=test -c user.email=test@example.com "$@"; }; `+script)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestGitStateKeepsNoAnswerThatAnEditOvertook(t *testing.T) {
	for _, tt := range []struct {
		before, meanwhile string
		dirty             bool
	}{
		{"echo edited > file", "echo one > file", false},
		{"touch new", "echo new > .gitignore; echo .gitignore >> .gitignore", false},
		{"true", "touch new", true},
		{"true", "echo edited > file", true},
	} {
		top := files.Real(t.TempDir())
		commit(t, top, fixture.Files{"file": "one\n"})
		shell(t, top, tt.before)
		calls := 0
		state := newGitState(t, top, func(ctx context.Context, dir string, args ...string) ([]byte, error) {
			out, err := gitIn(t, top, &calls)(ctx, dir, args...)
			if calls == 1 {
				shell(t, top, tt.meanwhile)
			}
			return out, err
		})
		state.Get(t.Context())
		if got := state.Get(t.Context()); got.Dirty != tt.dirty {
			t.Errorf("after %s, got %+v", tt.meanwhile, got)
		}
	}
}
