package misefile

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const usageListing = `cmd "//a:b" help="x \"y\" \u{e9}" {
    flag "-v --verbose" count=#true
    arg <n> help=#"""
a
b "q"
"""# {
        choices a "1"
    }
}
`

func TestParseKDL(t *testing.T) {
	type props = map[string]string
	want := []node{{"cmd", []string{"//a:b"}, props{"help": `x "y" é`}, []node{
		{"flag", []string{"-v --verbose"}, props{"count": "#true"}, nil},
		{"arg", []string{"<n>"}, props{"help": "a\nb \"q\""}, []node{{"choices", []string{"a", "1"}, props{}, nil}}},
	}}}
	got, err := parseKDL(usageListing)
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(node{})); diff != "" || err != nil {
		t.Error(diff, err)
	}
	for _, broken := range []string{`a "b`, "a {", "a }", "a b="} {
		if _, err := parseKDL(broken); err == nil {
			t.Errorf("%q was accepted", broken)
		}
	}
}

func TestShortest(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "1h30m": 90 * time.Minute, "2 minutes": 2 * time.Minute, "500ms": 500 * time.Millisecond,
		"1d": 2 * time.Hour, "": 2 * time.Hour, "{{vars.t1}}": 2 * time.Hour,
	} {
		if got := shortest(text, "2h"); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func FuzzTasks(f *testing.F) {
	f.Add(usageListing, `echo {{ usage.n | quote }} {% if x %}{{arg(name="a")}}`, "//...:{a,b}*", "#MISE confirm='x'\n")
	f.Add("", "{{}}", "../x:y z", "[tasks.b]\nextends = 't'\n[task_templates.t]\nextends = 't'")
	f.Fuzz(func(t *testing.T, usage, script, dependency, content string) {
		config, _ := ParseConfig([]byte(content))
		step, _ := json.Marshal(script)
		project := Listing{
			Usage: []byte(usage),
			Files: map[string]File{"/config": {config, nil}, "/script": {ParseScript([]byte(content)), []byte(script)}},
			Entries: []Entry{
				{Name: "//a:b", Source: "/config", Run: []json.RawMessage{step}, Depends: []reference{{calls: []string{dependency}}}},
				{Name: "file", Source: "/script", File: "/script"},
			},
		}
		if tasks, _ := project.Tasks(); len(tasks) != 2 {
			t.Errorf("got %d tasks", len(tasks))
		}
		defused := Defuse([]byte(script))
		if HasTemplate(defused) || !bytes.Equal(Restore(defused), Restore([]byte(script))) {
			t.Errorf("%q was defused to %q", script, defused)
		}
	})
}
