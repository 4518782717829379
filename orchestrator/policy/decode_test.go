package policy

import (
	"strings"
	"testing"
)

func TestTheDecodersErrorsArePutPlainly(t *testing.T) {
	for content, want := range map[string]string{
		"[tasks.a]\n[tasks.a]":               "merge the two",
		"[tasks.a]\nenv = []\nenv = []":      "merge the two",
		"[defaults]\nnetwork = 'a.test'":     "line 2: this key takes no string: give it a list",
		"[defaults]\napproval = 'yes'":       "true or false",
		"[defaults]\nlisten = ['80']":        "a whole number",
		"[defaults]\npool\u00a0= 'a'":        "line 2: it has a no-break space",
		"[defaults]\r\npool =\u00a0'a'":      "line 2: it has a no-break space",
		"[defaults]\n\u00a0\u00a0pool = 'a'": "line 2: it has a no-break space",
		"allow = ['é',\u00a0'b']":            "U+00A0",
		"allow = ['a']\u00a0\n":              "U+00A0",
		"[defaults]\u200b":                   "U+200B",
		"[install]\nprocesses = 3\u00a0":     "U+00A0",
		"[install]\napproval = true\u00a0":   "U+00A0",
		"allow = [“a”]":                      "curly quote “",
		"allow = 3 #\u00a0why":               "give it a list",
		"[defaults]\npool = 3":               `text in "quotes"`,
	} {
		if _, err := ParseFile([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
