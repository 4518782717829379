package runner

import (
	"slices"
	"strings"
	"testing"
)

func FuzzVariablesIn(f *testing.F) {
	f.Add("A=1", "1; touch x")
	f.Add("# it's\r\nB='two\nlines'", `"a" 'b'`)
	f.Fuzz(func(t *testing.T, above, value string) {
		variables := variablesIn(".env", []byte(above+"\nPORT="+value))
		firstWord, _, _ := strings.Cut(strings.NewReplacer("\t", " ", "\n", " ").Replace(value), " ")
		if !slices.ContainsFunc(variables, func(v variable) bool { return v.name == "PORT" }) {
			t.Errorf("PORT is missing below %q", above)
		}
		if strings.ContainsAny(firstWord, ";&|$`") && !slices.ContainsFunc(variables, func(v variable) bool { return v.name == "PORT" && !v.plain }) {
			t.Errorf("%q passes as plain", value)
		}
	})
}

func TestACommentSetsNothingUnlessItMayBePartOfAValue(t *testing.T) {
	for content, want := range map[string]bool{
		"A=1\r\n\n  # PATH=/opt/x\r\n": false,
		"# PATH: set by the runner":    false,
		"A=\"one\n#\" PATH=/opt/x\n":   true,
		"# note\rPATH=/opt/x\n":        true,
	} {
		got := slices.ContainsFunc(variablesIn(".env", []byte(content)), func(v variable) bool { return v.name == "PATH" })
		if got != want {
			t.Errorf("%q sets PATH: %t", content, got)
		}
	}
}
