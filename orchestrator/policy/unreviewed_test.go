package policy

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A version is a project's config at one time.
type version struct{ policy, justfile string }

func (v version) files() []events.File {
	return []events.File{{Path: "justfile", Digest: events.Hash([]byte(v.justfile))}, {Path: wire.PolicyFile, Digest: events.Hash([]byte(v.policy))}}
}

func (v version) file() *File {
	file, _ := ParseFile([]byte(v.policy))
	return file
}

func (v version) trusted() *events.Trusted {
	return &events.Trusted{Files: v.files(), Policy: v.file().Stored()}
}

// inForce returns today's policy, or nil if nothing may run, and the index of the trusted version that bounds it.
func inForce(today version, trusted ...version) (*Policy, int) {
	var log []*events.Trusted
	for _, v := range trusted {
		log = append(log, v.trusted())
	}
	base := FindBaseline(log, today.files(), nil)
	if base == nil {
		return nil, -1
	}
	file, broken := ParseFile([]byte(today.policy))
	return NewUnreviewed(testCatalog(), file, broken, *base, AgentOnly), base.Index
}

func TestTheStoredPolicyIsTheFileWithoutItsComments(t *testing.T) {
	v := version{policy: `allow = [] # hunter2
deny = ["a"]
[exec]
network = []
git = "write"
sandbox = "off"
timeout = "1m30s"
memory = "1.5GiB"
processes = 7
listen = [80]
approval = false
concurrency = ""
[tasks.a]
run = ["b"]
args = true
read = ["~/c"]
env = ["D"]`}
	base := FindBaseline([]*events.Trusted{v.trusted()}, v.files(), nil)
	if base == nil || !reflect.DeepEqual(base.File, v.file()) || strings.Contains(string(v.file().Stored()), "hunter2") {
		t.Errorf("%s was read back as %+v", v.file().Stored(), base)
	}
}

func TestWhichTrustedVersionBoundsAnEdit(t *testing.T) {
	open, wider, closed := version{"[exec]", "a"}, version{"[exec]\nenv = ['A']", "a"}, version{"", "a"}
	for _, c := range []struct {
		today   version
		trusted []version
		want    int
	}{
		{version{open.policy, "b"}, []version{open, wider}, 0},
		{version{"[exec]\n#", "a"}, []version{open, wider}, 1},
		{version{"[exec]\n#", "a"}, []version{open, {open.policy, "b"}}, 0},
		{version{"[exec]\n#", "a"}, []version{open, closed}, -1},
		{open, nil, -1},
	} {
		if _, got := inForce(c.today, c.trusted...); got != c.want {
			t.Errorf("%q after %q: got %d, want %d", c.today, c.trusted, got, c.want)
		}
	}
}

func TestWhatAnEditedTaskMayDo(t *testing.T) {
	const exec, pack = "[exec]\nnetwork = ['registries']\n", "[tasks.pack]\nrun = ['tar']\nenv = ['A']\n"
	for name, c := range map[string]struct {
		trusted, today, justfile, task string
		unreviewed                     bool
		review, waiting                string
	}{
		"a recipe":                    {trusted: exec, justfile: "b", task: "just:test", unreviewed: true},
		"a recipe with more grants":   {trusted: exec + "[tasks.t]\nenv = ['A']", justfile: "b", task: "just:test", review: "env A"},
		"a recipe in another pool":    {trusted: exec + "[tasks.t]\npool = 'prod'", justfile: "b", task: "just:test", review: "pool"},
		"a dependency's approval":     {trusted: exec + "[tasks.build]\napproval = true", justfile: "b", task: "just:test", review: "it needs approval"},
		"commands need approval":      {trusted: exec + "approval = true", today: exec, justfile: "b", task: "just:test", review: "[exec] needs approval"},
		"exec is removed":             {trusted: exec, today: "#", justfile: "b", task: "just:test", review: "no longer has [exec]"},
		"a recipe and its table":      {trusted: exec, today: exec + "[tasks.t]\nenv = ['A']", justfile: "b", task: "just:test", unreviewed: true, waiting: "env A"},
		"only a recipe's table":       {trusted: exec, today: exec + "[tasks.t]\nmemory = '9GiB'", task: "just:test", waiting: "a higher memory limit"},
		"a command beside the recipe": {trusted: exec + pack, justfile: "b", task: "pack"},
		"a command's description":     {trusted: exec + pack, today: exec + pack + "description = 'new'", task: "pack"},
		"a command's args":            {trusted: exec + pack, today: exec + pack + "args = true", task: "pack", review: "env A"},
		"a command's dir":             {trusted: exec + pack, today: exec + pack + "dir = 'a'", task: "pack", review: "env A"},
		"a new command":               {trusted: exec, today: exec + "[tasks.new]\nrun = ['a']\nnetwork = ['registries']", task: "new", unreviewed: true},
		"a recipe's table is taken":   {trusted: exec + "[tasks.pack]\nenv = ['A']", today: exec + pack, task: "pack", review: "env A"},
		"a broken file":               {trusted: exec + pack, today: "[exec", task: "pack", waiting: "runclerk.toml, line 1"},
	} {
		if c.today == "" {
			c.today = c.trusted
		}
		p, _ := inForce(version{c.today, c.justfile}, version{policy: c.trusted})
		got := p.Terms(mustFind(t, p, c.task))
		says := func(text, want string) bool { return strings.Contains(text, want) && (text == "") == (want == "") }
		if got.Unreviewed != c.unreviewed || !says(got.NeedsReview, c.review) || !says(got.Waiting, c.waiting) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnEditOpensNoTask(t *testing.T) {
	p, _ := inForce(version{policy: "allow = ['build', 'lint:go']\n[exec]"}, version{policy: "deny = ['lint:go']\n[exec]"})
	for _, name := range []string{"build", "lint:go"} {
		if _, err := p.Find(name); !wire.Is(err, wire.Untrusted) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if len(p.Open) != 1 {
		t.Errorf("%d tasks are open", len(p.Open))
	}
}

func TestAnEditBringsInNoFileFromOutside(t *testing.T) {
	v := version{policy: "[exec]"}
	known, data := events.File{Path: "/a/common.just", Digest: "1"}, events.File{Path: "/a/.env", Digest: "2", Role: events.RoleData}
	own := events.File{Path: "/home/config.toml", Digest: "3", Role: events.RoleData}
	trusted := v.trusted()
	trusted.Files = append(trusted.Files, known)
	v.justfile = "edited"
	base := FindBaseline([]*events.Trusted{trusted}, append(v.files(), known, data, own), []string{own.Path})
	p := NewUnreviewed(testCatalog(), v.file(), nil, *base, AgentOnly)
	if !slices.Equal(base.Outside, []string{data.Path}) || p.MayEvaluate() || p.MayInstall() || p.Terms(mustFind(t, p, "just:test")).NeedsReview == "" {
		t.Errorf("got %+v", base)
	}
}
