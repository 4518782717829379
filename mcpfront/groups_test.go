package mcpfront

import (
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestListFilterTakesWildcards(t *testing.T) {
	recipes := []wire.ListedTask{{Name: "a", Groups: []string{"ci", "test/é"}}, {Name: "b", Groups: []string{"c.", `[x]\`}}, {Name: "c"}}
	for pattern, want := range map[string]string{"ci": "a", "c": "", "c.": "b", "c?": "ab", "t*": "a", "test/?": "a", "*": "ab", `[x]\*`: "b"} {
		kept, err := inGroups(recipes, pattern)
		got := ""
		for _, r := range kept {
			got += r.Name
		}
		if got != want || err != nil {
			t.Errorf("%s: got %q, %v", pattern, got, err)
		}
	}
}
