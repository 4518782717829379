package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events/wire"
)

func TestTasksThatAreNotUnderstoodSaySo(t *testing.T) {
	p := New(&wire.Catalog{
		Runners: []wire.Runner{{Name: "mise", Warnings: []string{"some are left out"}}},
		Tasks: []wire.Task{
			{Runner: "mise", Name: "odd", Exposure: wire.Open, Closed: "it is odd"},
			{Runner: "mise", Name: "all", Exposure: wire.Open, Depends: []string{"odd"}},
			{Runner: "mise", Name: "hidden", Exposure: wire.Private, Closed: "it is secret"},
			{Runner: "mise", Name: "fine", Exposure: wire.Open},
		},
	}, &File{}, All)
	want := []string{"some are left out", "closed (all): it depends on odd, which is closed: it is odd", "closed (odd): it is odd"}
	if diff := cmp.Diff(want, p.Problems()); diff != "" || len(p.Open) != 1 {
		t.Error(diff, p.Open)
	}
	for name, code := range map[string]wire.Code{"odd": wire.InvalidConfig, "mise:all": wire.InvalidConfig, "hidden": wire.UnknownTask} {
		if _, err := p.Find(name); !wire.Is(err, code) || strings.Contains(err.Error(), "it is odd") != (name != "hidden") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAModulesNameRunsItsDefaultTask(t *testing.T) {
	p := New(&wire.Catalog{Tasks: []wire.Task{
		{Runner: "just", Name: "web::build", Exposure: wire.Marked, DefaultOf: []string{"web"}},
		{Runner: "just", Name: "db::drop", Exposure: wire.Unmarked, DefaultOf: []string{"db"}},
		{Runner: "just", Name: "docs::serve", Exposure: wire.Marked, DefaultOf: []string{"docs"}},
		{Runner: "mise", Name: "docs", Exposure: wire.Open},
	}}, &File{Allow: []string{"db", "docs"}}, AgentOnly)
	for name, want := range map[string]string{"web": "web::build", "docs": "docs", "just:docs": "docs::serve"} {
		if task, err := p.Find(name); err != nil || task.Name != want {
			t.Errorf("%s: got %v, %v", name, task, err)
		}
	}
	if _, err := p.Find("db"); !wire.Is(err, wire.UnknownTask) {
		t.Errorf("allowing a module's name opened its default task: %v", err)
	}
	if _, err := p.FindWithWords("web", []string{"deploy"}); !wire.Is(err, wire.UnknownTask) {
		t.Errorf("a recipe's name became an argument of the default one: %v", err)
	}
}
