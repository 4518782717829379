package misefile

import (
	"slices"
	"testing"
)

// These listings are written by hand, as no mise that we test with has such forms yet.
func TestADependencyIsAnEdgeOrClosesItsTask(t *testing.T) {
	config, _ := ParseConfig(nil)
	for fields, closed := range map[string]bool{
		`"depends": [{"tag": "x"}]`:                         true,
		`"depends": [{"tag": ["x"], "task": "lint"}]`:       true,
		`"depends_post": [{"task": {"tag": "x"}}]`:          true,
		`"depends": [7]`:                                    true,
		`"depends": ["#x"]`:                                 true,
		`"run": [{"tasks": ["lint", {"tag": "x"}]}]`:        true,
		`"run": ["true", {"parallel": ["deploy"]}]`:         true,
		`"depends": [["deploy", "now"]]`:                    false,
		`"depends": [{"task": "deploy", "env": {"A": ""}}]`: false,
		`"run": [{"tasks": []}, {"task": "'deploy' now"}]`:  false,
	} {
		entries, err := ParseEntries([]byte(`[{"name": "t", "source": "/c", ` + fields + `},
			{"name": "deploy", "source": "/c"}, {"name": "lint", "source": "/c"}]`))
		if err != nil {
			t.Fatal(err)
		}
		project := Listing{Entries: entries, Files: map[string]File{"/c": {Config: config}}}
		tasks, _ := project.Tasks()
		if got := tasks[0]; (got.Closed != "") != closed || !closed && !slices.Contains(got.Depends, "deploy") {
			t.Errorf("%s: depends on %q; closed is %q", fields, got.Depends, got.Closed)
		}
	}
}

func FuzzReferences(f *testing.F) {
	f.Add("#USAGE include file=#\"a\"#\n#MISE env._.file=['.env.{{a}}']\n")
	f.Add("[tasks.'a.b']\nusage = 'include file=$MISE_TASK_DIR/x'\nvars._ = { source = { paths = ['a'], x = 'y' }, z = 1 }")
	f.Fuzz(func(t *testing.T, content string) {
		config, _ := ParseConfig([]byte(content))
		usage, _ := ParseUsage([]byte(content))
		for _, r := range slices.Concat(config.References, usage.References, ParseScript([]byte(content)).References) {
			if pattern, ok := AsPattern(r.Path); ok && HasTemplate([]byte(pattern)) {
				t.Errorf("%q became the pattern %q", r.Path, pattern)
			}
		}
	})
}
