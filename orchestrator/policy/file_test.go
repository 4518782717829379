package policy

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestParseFileSaysWhatIsWrongAndWhere(t *testing.T) {
	for content, want := range map[string]string{
		"\n[tasks.a]\nnetwrok = []":          `line 3: unknown key "netwrok"; the nearest is "network"`,
		"[default]":                          `the nearest is "defaults"`,
		"network = []":                       "put it under [defaults]",
		"[defaults]\ndeny = []":              "put it at the top",
		"allow = 'test'":                     "line 1",
		"allow = [":                          "line 1",
		"[defaults]\ntimeout = 10":           "line 2",
		"[defaults]\ntimeout = '-1s'":        "not a length of time",
		"[defaults]\nmemory = '1,5GiB'":      "not a size",
		"[defaults]\nmemory = 4":             "line 2",
		"[defaults]\nread = ['$HOME/sdk']":   "not expanded",
		"[defaults]\nwrite = ['']":           "not a path",
		"[defaults]\nenv = ['A=1']":          "names only",
		"[defaults]\nenv = ['CI']":           "cannot be passed in",
		"[defaults]\nsecrets = ['MISE_YES']": "cannot be passed in",
		"[defaults]\nnetwork = ['a b']":      "line 2",
		"[defaults]\ngit = true":             "line 2",
		"[defaults]\nsandbox = 'landlock'":   `"on" or "off"`,
		"[tasks.a]\nlisten = [0]":            "port 0",
		"[tasks.a]\nlisten = [65536]":        "line 2",
		"[defaults]\nsandbox = false":        `"on" or "off"`,
		"[defaults]\ngit = 'rw'":             `"read" or "write"`,
		"[defaults]\nenv = ['JUST_YES']":     "cannot be passed in",
		"[install]\nnetwork = ['http://a']":  "leave out any scheme",
		"[install]\nprocesses = 0":           "at least one",
	} {
		if _, err := ParseFile([]byte(content)); !wire.Is(err, wire.InvalidConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzParseFile(f *testing.F) {
	f.Add([]byte("allow = ['a*']\n[defaults]\nnetwork = ['*.example.com']\nmemory = '1GiB'\n[tasks.a]\nsecrets = ['T']\ntimeout = '1m'\n"))
	f.Add([]byte("tasks = { a = { b = 1 } }\n[[install]]\n"))
	f.Add([]byte("[defaults]\ntimeout = 1.5\nenv = [1979-05-27, 1_0, true, inf]\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := ParseFile(content)
		if err != nil && !wire.Is(err, wire.InvalidConfig) {
			t.Fatal(err)
		} else if err == nil && len(New(testCatalog(), file, All).ListedTasks()) >= len(testCatalog().Tasks) {
			t.Error("a private task is open")
		}
	})
}
