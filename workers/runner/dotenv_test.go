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
