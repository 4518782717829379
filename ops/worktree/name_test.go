package worktree

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/workers/workspace"
)

func sh(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func projectAt(top, folder string) localTree {
	repo := workspace.Repo{Top: top, Dir: top + "/.git", Common: top + "/.git"}
	return localTree{Place: workspace.Place{Root: filepath.Join(top, folder), Repo: repo}, file: new(policy.File)}
}

func withRemote(t *testing.T, url string) localTree {
	top := t.TempDir()
	sh(t, top, `git init -q; git remote add origin "$1"`, url)
	return projectAt(top, ".")
}

func TestEachFormOfARemoteIsOneOrigin(t *testing.T) {
	acme := withRemote(t, "https://example.com/acme/api.git").naming(t.Context(), nil).Origin
	for url, same := range map[string]bool{
		"git@example.com:acme/api.git":                      true,
		"ssh://git@ssh.example.com:443/acme/api":            true,
		"work:acme/api.git":                                 true,
		"git@example.com-work:Acme/api.git":                 true,
		"https://EXAMPLE.com/acme/api/":                     true,
		"https://example.com/scm/acme/api.git":              true,
		"https://me:SECRET@example.com/acme/api.git":        true,
		"https://me:SE/CR?E#T@SECRET@example.com/acme/api":  true,
		"https://me:12/SECRET@example.com/acme/api.git":     true,
		"https://example.com/acme/api.git?u=a@b&key=SECRET": true,
		"helper::https://SECRET@example.com/acme/api.git":   true,
		"https://example.com/other/api.git":                 false,
		"git@example.org:acme/api.git":                      false,
		"git@notexample.com:acme/api.git":                   false,
		"/srv/git/other/api.git":                            false,
	} {
		p := withRemote(t, url)
		name, err := p.name()
		if origin := p.naming(t.Context(), nil).Origin; err != nil || name != "api" || origin.Matches(acme) != same || strings.Contains(origin.String(), "secret") {
			t.Errorf("%s has the name %s and the origin %s: %v", url, name, origin, err)
		}
	}
}

func TestALocalCloneHasTheOriginOfItsSource(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "git init -q shop; git clone -q shop copy; git init -q api; git -C api remote add upstream git@example.com:acme/api.git; git clone -q api second")
	for clone, want := range map[string]string{"copy": "a folder with no git remote", "second": "example.com/acme/api"} {
		if got := projectAt(filepath.Join(dir, clone), ".").naming(t.Context(), nil).Origin.String(); got != want {
			t.Errorf("%s has the origin %s, and should have %s", clone, got, want)
		}
	}
	if projectAt(dir+"/api", "a/b").naming(t.Context(), nil).Origin.Matches(projectAt(dir+"/api", "a-b").naming(t.Context(), nil).Origin) {
		t.Error("two folders of a repository are one project")
	}
}

func TestRepositoriesWithNoRemoteDifferByTheirFirstCommit(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, `commit() { in=$1; shift; git -C $in -c user.name=a -c user.email=a@example.com commit -q --allow-empty "$@"; }
		for r in first other unborn; do git init -q $r; done; commit first -m one; commit other -m two
		git clone -q first clone; commit clone -m more; cp -a first amended; commit amended --amend -m again
		cp -a first orphan; git -C orphan checkout -q --orphan pages; commit orphan -m pages`)
	origin := func(name string) events.Origin { return projectAt(dir+"/"+name, ".").naming(t.Context(), nil).Origin }
	for name, same := range map[string]bool{"clone": true, "amended": true, "orphan": true, "unborn": true, "other": false} {
		if origin(name).Matches(origin("first")) != same {
			t.Errorf("%s is %s, and the first is %s", name, origin(name), origin("first"))
		}
	}
}

func FuzzSplitURL(f *testing.F) {
	f.Add("pass/word")
	f.Add("a@b:c#d")
	f.Add("12?x")
	f.Fuzz(func(t *testing.T, password string) {
		splitURL(password)
		if host, repo := splitURL("https://me:" + password + "@example.com/acme/api"); host != "example.com" || strings.TrimPrefix(repo, "/") != "acme/api" {
			t.Errorf("with the password %q, it returns %q and %q", password, host, repo)
		}
	})
}
