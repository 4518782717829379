package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func testCatalog() *wire.Catalog {
	return &wire.Catalog{Tasks: []wire.Task{
		{Runner: "just", Name: "test", Exposure: wire.Marked, Aliases: []string{"t"}, Depends: []string{"build"}},
		{Runner: "just", Name: "build", Exposure: wire.Unmarked},
		{Runner: "just", Name: "_helper", Exposure: wire.Private},
		{Runner: "mise", Name: "test", Exposure: wire.Open},
		{Runner: "mise", Name: "lint:go", Exposure: wire.Open, Confirm: true},
	}}
}

func testPolicy(t *testing.T, content string, mode Mode) *Policy {
	t.Helper()
	file, err := ParseFile([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return New(testCatalog(), file, mode)
}

func TestWhichTasksAreOpen(t *testing.T) {
	for _, tc := range []struct {
		file string
		mode Mode
		want string
	}{
		{"", AgentOnly, "just:test mise:test lint:go"},
		{"", All, "just:test build mise:test lint:go"},
		{"allow = []", AgentOnly, "test"},
		{"allow = ['*']", AgentOnly, "just:test build mise:test lint:go"},
		{"allow = ['lint:*', 'b.ild', '_helper']", AgentOnly, "test lint:go"},
		{"allow = ['test']\ndeny = ['test']", All, "build"},
		{"deny = ['t']", AgentOnly, "test lint:go"},
		{"deny = ['mise:*']", AgentOnly, "test"},
		{"deny = ['build']", All, "test lint:go"},
	} {
		var names []string
		for _, r := range testPolicy(t, tc.file, tc.mode).ListedTasks() {
			names = append(names, r.Name)
		}
		if got := strings.Join(names, " "); got != tc.want {
			t.Errorf("%q in mode %s opens %q, want %q", tc.file, tc.mode, got, tc.want)
		}
	}
}

func TestFind(t *testing.T) {
	p := testPolicy(t, "", AgentOnly)
	for name, want := range map[string]string{
		"t": "just:test", "just:t": "just:test", "mise:test": "mise:test", "lint:go": "mise:lint:go", "mise:lint:go": "mise:lint:go",
		"test": "AmbiguousTask", "build": "UnknownTask", "just:lint:go": "UnknownTask", "lint:*": "UnknownTask", "": "UnknownTask",
	} {
		task, err := p.Find(name)
		if err == nil && FullName(task) != want || err != nil && !wire.Is(err, wire.Code(want)) {
			t.Errorf("%q: got %+v, %v; want %s", name, task, err, want)
		}
	}
}

func TestTerms(t *testing.T) {
	p := testPolicy(t, `
defaults = { network = ["registries"], env = ["A"], timeout = "1m" }
tasks.test = { network = [], timeout = "2m", concurrency = "b" }
tasks."just:test" = { timeout = "3m" }
tasks.build = { secrets = ["TOKEN"], approval = false, concurrency = "a", git = "write" }
`, All)
	want := Terms{
		Approval: "test depends on a task that needs approval", Concurrency: []string{"a", "b"},
		Grants: events.Grants{Env: []string{"A"}, Limits: events.Limits{
			TimeoutMS: 180_000, MemoryBytes: defaultMemory, Processes: defaultProcesses, TempBytes: defaultTemp, OutputBytes: defaultOutput,
		}},
	}
	if diff := cmp.Diff(want, p.Terms(p.byFull["just:test"])); diff != "" {
		t.Error(diff)
	}
	for name, want := range map[string]bool{"just:build": true, "mise:lint:go": true, "mise:test": false} {
		if got := p.Terms(p.byFull[name]).Approval; (got != "") != want {
			t.Errorf("%s: the need for approval is %q", name, got)
		}
	}
	known := p.InstallTerms(wire.Tool{Name: "node", Known: true})
	if known.Approval != "" || known.Grants.Limits.TimeoutMS != 0 || known.Grants.Env != nil || p.InstallTerms(wire.Tool{Name: "npm:x"}).Approval == "" {
		t.Errorf("an install takes nothing from [defaults], and only an unknown tool needs approval: %+v", known)
	}
}

func TestTimeoutMS(t *testing.T) {
	for _, tc := range []struct {
		byName                     bool
		call, policy, runner, want int64
	}{
		{false, 0, 0, 0, 3_600_000}, {false, 0, 0, 5, 5}, {false, 0, 7, 5, 7},
		{true, 0, 0, 5, 60_000}, {true, 0, 7, 0, 7}, {true, 90_000, 0, 0, 90_000}, {true, 3, 7, 0, 3}, {true, 9, 7, 0, 7},
	} {
		if got := TimeoutMS(tc.policy, &wire.Task{TimeoutMS: tc.runner}, wire.Run{ByName: tc.byName, TimeoutMS: tc.call}); got != tc.want {
			t.Errorf("%+v: got %d", tc, got)
		}
	}
}

func TestStraysAreReported(t *testing.T) {
	got := testPolicy(t, "deny = ['relase', 'lint:*']\ntasks.t.pool = 'a'\ntasks.tset.pool = 'a'", AgentOnly).Strays()
	if len(got) != 2 || !strings.Contains(got[0], "relase") || !strings.Contains(got[1], "tset") {
		t.Errorf("got %q", got)
	}
}

func TestCovers(t *testing.T) {
	justfile, parent := events.File{Path: "justfile", Digest: "1"}, events.File{Path: "/src/mise.toml", Digest: "2"}
	local, data := events.File{Path: "mise.local.toml", Digest: "3", Role: events.RoleOverride}, events.File{Path: ".env", Digest: "4", Role: events.RoleData}
	trusted := []events.File{justfile, parent, local, data}
	for name, tc := range map[string]struct {
		current []events.File
		want    bool
	}{
		"the same":             {trusted, true},
		"a fresh worktree":     {[]events.File{justfile}, true},
		"other data":           {[]events.File{justfile, {Path: ".env", Digest: "5", Role: events.RoleData}}, true},
		"a parent elsewhere":   {[]events.File{justfile, {Path: "/other/mise.toml", Digest: "2"}}, true},
		"an edited parent":     {[]events.File{justfile, {Path: parent.Path, Digest: "5"}}, false},
		"an edited override":   {[]events.File{justfile, {Path: local.Path, Digest: "5", Role: events.RoleOverride}}, false},
		"a removed file":       {[]events.File{parent, local}, false},
		"a new file":           {append(slices.Clone(trusted), events.File{Path: "sub/justfile", Digest: "1"}), false},
		"data that now counts": {[]events.File{justfile, {Path: ".env", Digest: "4"}}, false},
		"made executable":      {[]events.File{{Path: "justfile", Digest: "1", Executable: true}}, false},
	} {
		if got := Covers(trusted, tc.current); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
