package policy_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/reach"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

// grantsOf returns the grants of a table with these lines.
func grantsOf(t *testing.T, lines string) events.Grants {
	t.Helper()
	file, err := policy.ParseFile([]byte("[defaults]\n" + lines))
	if err != nil {
		t.Fatal(err)
	}
	return file.Defaults.Terms().Grants
}

func TestBeyond(t *testing.T) {
	for _, c := range []struct{ inner, outer, want string }{
		{`memory = "64GiB"`, ``, ""},
		{`network = ["A.example.com:443", "*.b.example.com"]`, `network = ["*.example.com"]`, ""},
		{`network = ["example.com", "a.example.com:22", "*"]`, `network = ["*.example.com"]`, "network example.com, network a.example.com:22, network *"},
		{`network = ["example.com"]`, `network = ["example.com:443"]`, "network example.com"},
		{`network = ["registries", "localhost", "10.0.0.1"]`, `network = ["*"]`, "network registries, network localhost, network 10.0.0.1"},
		{`read = ["/a/b/", "~/c", "./d"]`, "read = [\"/a\", \"~\"]\nwrite = [\"d\"]", ""},
		{`read = ["/ab", "/a/../b", "a", "~/a"]`, `read = ["/a", "/"]`, "read /ab, read /a/../b, read a, read ~/a"},
		{`write = [".vscode", "/a", "../.."]`, "write = [\".\", \"..\"]\nread = [\"/a\"]", "write .vscode, write /a, write ../.."},
		{"sockets = [\"/run/a\"]\nlisten = [80]\ngit = \"write\"\nsandbox = \"off\"", `sockets = ["/run"]`, "sockets /run/a, listen 80, git write, sandbox off"},
		{"network = [\"*\"]\nenv = [\"A\"]\nsecrets = [\"B\"]", `sandbox = "off"`, "env A, secrets B"},
	} {
		inner, outer := grantsOf(t, c.inner), grantsOf(t, c.outer)
		if got := strings.Join(reach.Beyond(inner, outer), ", "); got != c.want || c.want != "" && reach.Within(inner, outer) {
			t.Errorf("%s\nbeyond\n%s\nis %q, want %q", c.inner, c.outer, got, c.want)
		}
	}
}

func TestAWiderEntryMayReachLess(t *testing.T) {
	const host, wildcard, path, above = "network = ['db.example.com']", "network = ['*.example.com']", "write = ['/a/b']", "write = ['/a']"
	kept := func(former, now events.Grants) bool {
		return reach.Within(former, now) && reach.NamesPaths(former, now)
	}
	for _, c := range [][2]string{{host, wildcard}, {path, above}, {"read = ['/a/b']", above}} {
		narrow, wide := grantsOf(t, c[0]), grantsOf(t, c[1])
		both := reach.Common(narrow, wide)
		if kept(narrow, wide) {
			t.Errorf("%s stands for %s", c[1], c[0])
		}
		if !kept(narrow, narrow) || !kept(wide, wide) || !kept(both, both) || !kept(both, wide) || !kept(both, narrow) {
			t.Errorf("%s or %s does not cover itself, or what the two have in common", c[0], c[1])
		}
	}
}

func TestCommonKeepsTheNarrowerEntryAndMarksIt(t *testing.T) {
	wide := grantsOf(t, "network = ['*.example.com', 'db']\nwrite = ['/a']\nread = ['/a/kept']\ntimeout = '1s'")
	narrow := grantsOf(t, "network = ['a.example.com', 'db']\nwrite = ['/a/b', '/a/kept']\nmemory = '1GiB'")
	want := events.Grants{
		Network: []string{"db", "a.example.com"}, PublicOnly: []string{"a.example.com"}, Write: []string{"/a/b"}, Read: []string{"/a/kept"},
		Beneath: map[string]string{"/a/b": "/a", "/a/kept": "/a"}, Limits: narrow.Limits,
	}
	want.Limits.TimeoutMS = 1000
	if diff := cmp.Diff(want, reach.Common(wide, narrow)); diff != "" {
		t.Error(diff)
	}
}
