package policy

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestMistakesInTheFileAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"[defaults]\nnetwrok = []":          `line 2: unknown key "netwrok"; the nearest is "network"`,
		"network = []":                      "put it under [defaults]",
		"[tasks.a]\ndeny = []":              "top of the file",
		"[tasks.a]\n[tasks.a]":              "merge the two",
		"[tasks.a]\nenv = []\nenv = []":     "merge the two",
		"[defaults]\nnetwork = 'a.test'":    "line 2: this key takes no string: give it a list",
		"[defaults]\napproval = 'yes'":      "true or false",
		"[defaults]\nlisten = ['80']":       "a whole number",
		"[defaults]\nlisten = [70000]":      "70000",
		"[defaults]\nlisten = [0]":          "port 0",
		"[defaults]\npool = 3":              `text in "quotes"`,
		"[defaults]\nprocesses = 0":         "at least one",
		"[defaults]\ntimeout = 60":          `such as "90s"`,
		"[defaults]\nmemory = '1,5GiB'":     `"1.5GiB"`,
		"[defaults]\nsandbox = 'landlock'":  "config.toml",
		"[defaults]\nsandbox = false":       `"on" or "off"`,
		"[defaults]\ngit = 'rw'":            `"read" or "write"`,
		"[defaults]\nread = ['$HOME/x']":    "not expanded",
		"[defaults]\nenv = ['A=b']":         "names only",
		"[defaults]\nenv = ['JUST_YES']":    "cannot be passed",
		"[install]\nnetwork = ['http://a']": "leave out any scheme",
	} {
		if _, err := ParseFile([]byte(content)); !wire.Is(err, wire.InvalidConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
