package policy

import (
	"strings"
	"testing"
)

func TestTheDecodersErrorsArePutPlainly(t *testing.T) {
	for content, want := range map[string]string{
		"[tasks.a]\n[tasks.a]":           "merge the two",
		"[tasks.a]\nenv = []\nenv = []":  "merge the two",
		"[defaults]\nnetwork = 'a.test'": "line 2: this key takes no string: give it a list",
		"[defaults]\napproval = 'yes'":   "true or false",
		"[defaults]\nlisten = ['80']":    "a whole number",
		"[defaults]\npool = 3":           `text in "quotes"`,
	} {
		if _, err := ParseFile([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
